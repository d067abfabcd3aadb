// Package repair tests what real nodes do about damaged files and full disks, and that they read stored data.
package repair
