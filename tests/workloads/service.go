// SPDX-License-Identifier: Apache-2.0

// Goroutines that encode, compress and sort for as many milliseconds as the argument says.
package main

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"os"
	"sort"
	"strconv"
	"sync"
	"time"
)

type order struct {
	ID    int
	Items []string
}

//go:noinline
func handleOrders(seed int) {
	orders := make([]order, 500)
	for i := range orders {
		orders[i] = order{(i + seed) * 7919 % 10007, []string{strconv.Itoa(i), time.Now().String()}}
	}
	sort.Slice(orders, func(a, b int) bool { return orders[a].ID < orders[b].ID })
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	if json.NewEncoder(writer).Encode(orders) != nil || writer.Close() != nil {
		os.Exit(1)
	}
}

func main() {
	ms, _ := strconv.Atoi(os.Args[1])
	end := time.Now().Add(time.Duration(ms) * time.Millisecond)
	var group sync.WaitGroup
	for worker := 0; worker < 4; worker++ {
		group.Add(1)
		go func() {
			defer group.Done()
			for seed := 0; time.Now().Before(end); seed++ {
				handleOrders(seed)
			}
		}()
	}
	group.Wait()
}
