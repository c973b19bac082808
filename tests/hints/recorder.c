/* Stands in for the plugin, and prints each hint with the thread that gave it. */
#define _GNU_SOURCE
#include <echelon/hints.h>
#include <stdio.h>
#include <unistd.h>

static void mark_iteration(void) { dprintf(STDOUT_FILENO, "%d mark\n", gettid()); }
static void set_role(int role) { dprintf(STDOUT_FILENO, "%d role %d\n", gettid(), role); }
static void set_deadline(double seconds) { dprintf(STDOUT_FILENO, "%d deadline %g\n", gettid(), seconds); }

const echelon_hints_v1 echelonHints_v1 = {
    .mark_iteration = mark_iteration, .set_role = set_role, .set_deadline = set_deadline};
