// Package model is the vocabulary that all layers share: paths, settings, rights, limits, refusals,
// and the descriptions of entities and messages.
//
// It has no command and no state, so a transport or the command line that imports it still cannot
// change a namespace except through package broker.
//
// The machine stores these values and runs their checks while it applies the log. So the numbers of
// the constants never change, and a check changes only with a new machine version.
package model
