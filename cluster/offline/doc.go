// Package offline works on the data folder of a node that is not running: it reads its messages,
// makes it the one survivor of its cluster, or fills an empty one from a backup.
//
// Each of these locks the folder first, so none runs beside a node. Reading changes nothing. A recovery
// and a restore start a new generation, and store the node's identity last, so that no node runs from half of one.
package offline
