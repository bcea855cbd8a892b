// What a simulated kernel asks of the simulator. Both sides compile this text.
#ifndef HEDDLE_MACHINE_H
#define HEDDLE_MACHINE_H

namespace heddle {

struct Machine {
  enum class Access { load, store, prefetch };

  int thread, block;
  unsigned char* shared;

  // Checks and counts one thread's part of a memory instruction, which is known by its caller.
  void (*access)(Machine* machine, const void* address, int bytes, bool active, Access kind);
  // Waits for the lanes in `members`, or with 0 for the block, or for its first `word >> 1`
  // threads if that is not 0. Returns for each lane its word,
  // or those of that lane in all warps, or-ed.
  const unsigned* (*meet)(Machine* machine, unsigned members, unsigned word);
  void (*meet_cluster)(Machine* machine);
  // Lets other blocks run. `waits`: the thread cannot go on until one of them has stored something.
  void (*pause)(Machine* machine, bool waits);
  // The same place in the shared memory of another block of the cluster.
  void* (*in_block)(Machine* machine, void* address, int rank);
  unsigned short (*round_to_half)(double value, int fraction_bits);
  double (*half_value)(unsigned short bits, int fraction_bits);
};

}  // namespace heddle

#endif
