// Command chartkinds writes what the chart needs of the table of kinds, so that the chart does not repeat it by hand.
package main

import (
	"log"
	"os"

	"github.com/bundleguard/bundleguard/internal/config"
)

//go:generate go run . ../../charts/bundleguard/files/kinds.json

func main() {
	if err := os.WriteFile(os.Args[1], config.ForChart(), 0o644); err != nil {
		log.Fatal(err)
	}
}
