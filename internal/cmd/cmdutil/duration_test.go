package cmdutil

import (
	"testing"
	"time"

	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
)

func TestADurationFlagTakesDaysAndNamesWhatItTakes(t *testing.T) {
	var length time.Duration
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	DurationVar(flags, &length, "for", 0, "how long")
	assert.NotContains(t, flags.FlagUsages(), "default")
	assert.NoError(t, flags.Set("for", "1d12h"))
	assert.Equal(t, 36*time.Hour, length)
	assert.ErrorContains(t, flags.Set("for", "soon"), "such as 90s, 1h30m, 1d or 1w")
}
