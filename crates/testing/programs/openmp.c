// Regions, loops, tasks and locks on two threads.
#include <omp.h>

static volatile double sum;

int main(void) {
  omp_lock_t lock;
  omp_init_lock(&lock);
  for (int round = 0; round < 3; round++) {
#pragma omp parallel num_threads(2)
    {
#pragma omp for schedule(dynamic, 500)
      for (int i = 0; i < 1000; i++) sum += i;
#pragma omp barrier
#pragma omp single
      {
        for (int task = 0; task < 4; task++) {
#pragma omp task
#pragma omp critical
          sum += task;
        }
#pragma omp taskwait
#pragma omp taskgroup
        sum += 1;
      }
#pragma omp master
      sum += 1;
#pragma omp sections
      {
#pragma omp section
        sum += 1;
#pragma omp section
        sum += 2;
      }
      omp_set_lock(&lock);
      omp_unset_lock(&lock);
#pragma omp flush
    }
  }
  omp_destroy_lock(&lock);
  return 0;
}
