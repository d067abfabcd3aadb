// Package faults runs real nodes under a mixed workload, injects one fault after another, and
// checks what the clients were told. docs/guarantees.md has the invariants and the commands.
//
// It needs Linux and no root. The nodes' file operations and their connections to each other pass
// through this process, so the only hook in the program is its wall clock, under the build tag faults.
//
// To add a fault, write a function that takes a *run and list it in catalogue. It may leave nodes
// stopped or paused, links cut and disks failing: the run then mends all that, and requires every
// node to serve again. It must draw its choices from run.random.
package faults
