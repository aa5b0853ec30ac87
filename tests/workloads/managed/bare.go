// SPDX-License-Identifier: Apache-2.0
// Nothing in it can read the heap profile, so the linker leaves that out. After a line of input it
// allocates in two functions, three to one, and prints the bytes by the runtime's own count.
package main

import (
	"fmt"
	"runtime"
)

var dropped []byte

//go:noinline
func often() { dropped = make([]byte, 3072) }

//go:noinline
func seldom() { dropped = make([]byte, 1024) }

func main() {
	var before, after runtime.MemStats

	fmt.Println("ready")
	fmt.Scanln()
	runtime.ReadMemStats(&before)
	for i := 0; i < 20000; i++ {
		often()
		seldom()
	}
	runtime.ReadMemStats(&after)
	fmt.Println(after.TotalAlloc - before.TotalAlloc)
}
