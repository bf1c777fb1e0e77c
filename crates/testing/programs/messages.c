// Each family of MPI calls on three ranks, with sizes that tell the cases apart.
#include <mpi.h>

static int out[4096], in[4096];

static void point_to_point(int next, int previous) {
  MPI_Comm world = MPI_COMM_WORLD;
  MPI_Request requests[2];
  MPI_Status status;
  int index, done = 0;
  MPI_Irecv(in, 100, MPI_INT, previous, 1, world, &requests[0]);
  MPI_Send(out, 3, MPI_INT, next, 1, world);
  MPI_Wait(&requests[0], &status);
  MPI_Issend(out, 5, MPI_INT, next, 2, world, &requests[0]);
  MPI_Probe(previous, 2, world, &status);
  MPI_Recv(in, 100, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, world, MPI_STATUS_IGNORE);
  MPI_Waitany(1, requests, &index, MPI_STATUS_IGNORE);
  MPI_Barrier(world);
  MPI_Sendrecv(out, 7, MPI_INT, next, 3, in, 50, MPI_INT, previous, 3, world, &status);
  MPI_Sendrecv_replace(out, 9, MPI_SHORT, next, 4, previous, 4, world, &status);
  MPI_Send_init(out, 11, MPI_INT, next, 5, world, &requests[0]);
  MPI_Recv_init(in, 11, MPI_INT, previous, 5, world, &requests[1]);
  MPI_Startall(2, requests);
  MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
  MPI_Test(&requests[0], &done, &status);
  MPI_Testall(2, requests, &done, MPI_STATUSES_IGNORE);
  MPI_Request_free(&requests[0]);
  MPI_Request_free(&requests[1]);
}

static void collectives(int rank, MPI_Comm all) {
  int counts[] = {1, 2, 4}, starts[] = {0, 100, 200}, own[] = {counts[rank], counts[rank], counts[rank]};
  MPI_Request request;
  MPI_Bcast(out, 13, MPI_INT, 1, all);
  MPI_Reduce(out, in, 17, MPI_INT, MPI_SUM, 1, all);
  MPI_Allreduce(MPI_IN_PLACE, in, 19, MPI_INT, MPI_SUM, all);
  MPI_Gather(out, 23, MPI_INT, in, 23, MPI_INT, 1, all);
  MPI_Scatter(out, 29, MPI_INT, in, 29, MPI_INT, 1, all);
  MPI_Allgather(out, 31, MPI_INT, in, 31, MPI_INT, all);
  MPI_Alltoall(out, 37, MPI_INT, in, 37, MPI_INT, all);
  MPI_Gatherv(out, counts[rank], MPI_INT, in, counts, starts, MPI_INT, 1, all);
  MPI_Scatterv(out, counts, starts, MPI_INT, in, counts[rank], MPI_INT, 1, all);
  MPI_Allgatherv(out, counts[rank], MPI_INT, in, counts, starts, MPI_INT, all);
  MPI_Alltoallv(out, counts, starts, MPI_INT, in, own, starts, MPI_INT, all);
  MPI_Reduce_scatter(out, in, counts, MPI_INT, MPI_SUM, all);
  MPI_Reduce_scatter_block(out, in, 41, MPI_INT, MPI_SUM, all);
  MPI_Scan(out, in, 43, MPI_INT, MPI_SUM, all);
  MPI_Exscan(out, in, 47, MPI_INT, MPI_SUM, all);
  MPI_Iallreduce(out, in, 53, MPI_INT, MPI_SUM, all, &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  MPI_Ibcast(out, 59, MPI_INT, 2, all, &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  MPI_Ibarrier(all, &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
}

// Arguments that MPI ignores are null here, and must not be looked at.
static void in_place(int rank, MPI_Comm all) {
  int counts[] = {1, 2, 4}, starts[] = {0, 100, 200};
  MPI_Datatype at_root = rank ? MPI_DATATYPE_NULL : MPI_INT, elsewhere = rank ? MPI_INT : MPI_DATATYPE_NULL;
  void* own = rank ? out : MPI_IN_PLACE;
  MPI_Reduce(own, in, 61, MPI_INT, MPI_SUM, 0, all);
  MPI_Gather(own, 67, elsewhere, in, 67, at_root, 0, all);
  MPI_Scatter(in, 71, at_root, own, 71, elsewhere, 0, all);
  MPI_Gatherv(own, counts[rank], elsewhere, in, rank ? 0 : counts, rank ? 0 : starts, at_root, 0, all);
  MPI_Allgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, in, 73, MPI_INT, all);
  MPI_Allgatherv(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, in, counts, starts, MPI_INT, all);
  MPI_Alltoall(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, in, 79, MPI_INT, all);
  MPI_Scan(MPI_IN_PLACE, in, 83, MPI_INT, MPI_SUM, all);
}

int main(int argc, char** argv) {
  int rank, provided;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  point_to_point((rank + 1) % 3, (rank + 2) % 3);
  collectives(rank, MPI_COMM_WORLD);
  in_place(rank, MPI_COMM_WORLD);
  return MPI_Finalize();
}
