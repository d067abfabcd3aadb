// Package disk makes a folder behave as a disk that can fail and lose power, for a process started
// through package intercept.
//
// It promises only what POSIX does: a file's bytes last once the file is synced, and its name once
// its folder is. What is unsynced survives the death of the process, but not PowerCut. Syncs never
// reach the real disk. Bytes written with write(2) are taken to be appended, and are not watched.
package disk
