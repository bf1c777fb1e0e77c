// Three compute constructs inside one data region.
static float values[1000];

int main(void) {
#pragma acc data copy(values)
  for (int round = 0; round < 3; round++) {
#pragma acc parallel loop
    for (int i = 0; i < 1000; i++) values[i] += 1;
  }
#pragma acc wait
  return values[0] != 3;
}
