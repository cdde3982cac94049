package cluster_test

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bundleguard/bundleguard/test/cluster"
)

// playParent is this test binary in the role of a test that gets killed. Its child holds its standard output.
func playParent() {
	child := exec.Command("sleep", "120")
	child.Stdout = os.Stdout
	p, err := cluster.StartProcess(child, os.DevNull)
	if err != nil {
		panic(err)
	}
	fmt.Println("started")
	<-p.Done()
}

func init() {
	if os.Getenv("BUNDLEGUARD_PLAY_PARENT") != "" {
		playParent()
		os.Exit(0)
	}
}

func TestChildDiesWithItsParent(t *testing.T) {
	output, input, err := os.Pipe()
	require.NoError(t, err)
	defer output.Close()
	cmd := exec.Command(os.Args[0])
	cmd.Env, cmd.Stdout = append(os.Environ(), "BUNDLEGUARD_PLAY_PARENT=1"), input
	parent, err := cluster.StartProcess(cmd, os.DevNull)
	require.NoError(t, err)
	require.NoError(t, input.Close())
	require.NoError(t, output.SetReadDeadline(time.Now().Add(time.Minute)))
	_, err = bufio.NewReader(output).ReadString('\n')
	require.NoError(t, err)

	parent.Kill()
	if _, err := io.ReadAll(output); err != nil {
		t.Errorf("the child still holds the pipe: %v", err)
	}
}
