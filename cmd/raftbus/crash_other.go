//go:build !unix

package main

func abortOnCrash() {}
