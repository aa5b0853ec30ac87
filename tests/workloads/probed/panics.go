// SPDX-License-Identifier: Apache-2.0

// The same as throws.cc. Each panic is in a new goroutine, whose stack must grow on the way.
package main

import (
	"os"
	"strconv"
)

//go:noinline
func act(size int) {
	var large [16384]byte
	large[size] = 1
	if large[size/2] == 0 {
		panic(size)
	}
}

//go:noinline
func often() { act(100) }

//go:noinline
func seldom() { act(1000) }

func main() {
	rounds, _ := strconv.Atoi(os.Args[1])
	for range rounds {
		for _, site := range []func(){often, often, often, seldom} {
			done := make(chan any)
			go func() {
				defer func() { done <- recover() }()
				site()
			}()
			<-done
		}
	}
}
