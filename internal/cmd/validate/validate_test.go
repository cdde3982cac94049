package validate_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/bundleguard/bundleguard/internal/cmd/cmdtest"
	"github.com/bundleguard/bundleguard/internal/cmd/cmdutil"
)

func TestValidateVerdictsAndExitCodes(t *testing.T) {
	cmdtest.Run(t, "mode: warn\nreplicas: 2", "bundleguard validate - --strict").Expect(t, 0,
		"standard input (chart values) is valid, in warn mode, with 0 warnings")

	doubtful := cmdtest.SaveFile(t, "config.yaml", "size: {limit: 2Mi}")
	cmdtest.Run(t, "", "bundleguard validate "+doubtful).Expect(t, 0,
		"warning: size.limit is 2.00 MiB, but etcd takes only 1.50 MiB")
	cmdtest.Run(t, "", "bundleguard validate --strict "+doubtful).Expect(t, cmdutil.ExitFindings)

	ending := "size: {exceptions: [{name: shop, reason: being split, until: " + time.Now().AddDate(0, 0,
		3).Format(time.DateOnly) + "}]}"
	cmdtest.Run(t, ending, "bundleguard validate - --strict").Expect(t, 0,
		"note: the size exception for name shop ends at",
		"(being split)")

	for _, c := range []struct{ stdin, args, want string }{
		{"size: {limit: 1.4MB}", "-", `line 1: size.limit: "1.4MB" is not a quantity of bytes; write 1.4M or 1.4Mi`},
		{"", "-", "standard input is empty"},
		{"", "", "name one file"},
		{"", "--live", "no cluster is configured"},
	} {
		assert.Contains(t, cmdtest.Run(t, c.stdin, "bundleguard validate "+c.args).Expect(t, cmdutil.ExitFailed).ErrOut,
			c.want)
	}
}
