package tools

import (
	"fmt"
	"io"
	"sync"
	"time"
)

const progressEvery = 15 * time.Second

// showProgress prints a line now and then until stop is called, so that minutes of compiling do not look like a hang.
func showProgress(w io.Writer, name string) (stop func()) {
	start, ticker, stopped := time.Now(), time.NewTicker(progressEvery), make(chan struct{})
	var printer sync.WaitGroup
	printer.Go(func() {
		for {
			select {
			case <-stopped:
				return
			case <-ticker.C:
				fmt.Fprintf(w, "tools: still installing %s, %s so far; this happens only once\n", name,
					time.Since(start).Round(time.Second))
			}
		}
	})
	return func() {
		close(stopped)
		printer.Wait()
	}
}
