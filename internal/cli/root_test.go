package cli

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestVersionIsAFlagAndACommand(t *testing.T) {
	for _, argument := range []string{"--version", "version"} {
		var out strings.Builder
		assert.Equal(t, exitFine, Run(t.Context(), []string{"kubectl-bundleguard", argument}, nil, &out, &out))
		assert.Equal(t, "bundleguard dev\n", out.String())
	}
}
