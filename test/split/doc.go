// Package split tests the slips of an operator that could put two clusters, or two nodes, behind one name.
package split
