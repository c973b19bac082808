/* Hints for Echelon's NCCL plugin, from a framework that knows its own schedule. C99 or C++.
 *
 * There is nothing to link but libdl. Every call does nothing while NCCL has not loaded the plugin, which it
 * does with its first communicator. Roles and flows apply to the NCCL operations that the calling thread
 * enqueues, so end an NCCL group before ending the hint. */
#ifndef ECHELON_HINTS_H
#define ECHELON_HINTS_H

#include <dlfcn.h>
#include <stddef.h>

/* NOLINTBEGIN(modernize-*, readability-identifier-naming, readability-implicit-bool-conversion): this is C.
 */

/* Most urgent first. */
typedef enum {
  ECHELON_ROLE_NONE = 0,
  ECHELON_ROLE_BLOCKING = 1, /* Computation waits for it: activations, all-to-alls. */
  ECHELON_ROLE_GATHER = 2,   /* Fetched ahead of its use. */
  ECHELON_ROLE_BULK = 3      /* Needed at the iteration's end: gradients. */
} echelon_role;

/* An EchelonFlow: transfers whose ideal finishes depend on each other. Times are in seconds. */
typedef struct {
  double reference;          /* When its first transfer starts, from the iteration's start. */
  double slack;              /* How late it may be without lengthening the iteration. */
  const double* arrangement; /* Each transfer's ideal finish, from the reference. */
  size_t transfers;
} echelon_flow;

/* What the plugin exports as `echelonHints_v1`. */
typedef struct {
  void (*mark_iteration)(void);
  void (*set_role)(int role);
  void (*set_deadline)(double seconds); /* From the iteration's start. Below zero: none. */
} echelon_hints_v1;

static inline const echelon_hints_v1* echelon_hints(void) {
  static const echelon_hints_v1* found;
  const echelon_hints_v1* table = __atomic_load_n(&found, __ATOMIC_ACQUIRE);
  if (table) return table;
  void* plugin = dlopen("libnccl-net-echelon.so", RTLD_LAZY | RTLD_NOLOAD);
  if (plugin) table = (const echelon_hints_v1*)dlsym(plugin, "echelonHints_v1");
  __atomic_store_n(&found, table, __ATOMIC_RELEASE);
  return table;
}

/* The process's next operation is an iteration's first. */
static inline void echelon_mark_iteration(void) {
  const echelon_hints_v1* hints = echelon_hints();
  if (hints) hints->mark_iteration();
}

/* Every communicator that this thread uses before echelon_end_role() keeps the role from then on. */
static inline void echelon_begin_role(echelon_role role) {
  const echelon_hints_v1* hints = echelon_hints();
  if (hints) hints->set_role((int)role);
}

static inline void echelon_end_role(void) { echelon_begin_role(ECHELON_ROLE_NONE); }

/* What this thread enqueues before echelon_end_transfer() is that transfer of the flow, counted from 0. */
static inline void echelon_begin_transfer(const echelon_flow* flow, size_t transfer) {
  const echelon_hints_v1* hints = echelon_hints();
  if (hints && transfer < flow->transfers)
    hints->set_deadline(flow->reference + flow->arrangement[transfer] + flow->slack);
}

static inline void echelon_end_transfer(void) {
  const echelon_hints_v1* hints = echelon_hints();
  if (hints) hints->set_deadline(-1);
}

/* NOLINTEND(modernize-*, readability-identifier-naming, readability-implicit-bool-conversion) */

#endif
