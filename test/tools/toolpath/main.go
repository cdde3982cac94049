// Toolpath prints the path of each named test tool, installing it first if need be.
//
//	$(go run ./test/tools/toolpath golangci-lint) run
package main

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/bundleguard/bundleguard/test/tools"
)

func main() {
	if len(os.Args) < 2 {
		fmt.Fprintf(os.Stderr, "usage: toolpath TOOL...\ntools: %s\n", strings.Join(tools.Names(), ", "))
		os.Exit(2)
	}
	for _, name := range os.Args[1:] {
		path, err := tools.Path(context.Background(), name)
		if err != nil {
			fmt.Fprintln(os.Stderr, "toolpath:", err)
			os.Exit(1)
		}
		fmt.Println(path)
	}
}
