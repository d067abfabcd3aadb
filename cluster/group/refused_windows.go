package group

import "golang.org/x/sys/windows"

// errRefused is how a dial ends when nothing listens. Windows never returns syscall.ECONNREFUSED, which Go makes up there.
const errRefused = windows.WSAECONNREFUSED
