package cli

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestValidateVerdictsAndExitCodes(t *testing.T) {
	invoke(t, "mode: warn\nreplicas: 2", "bundleguard validate - --strict").expect(t, 0,
		"standard input (chart values) is valid, in warn mode, with 0 warnings")

	doubtful := saveFile(t, "config.yaml", "size: {limit: 2Mi}")
	invoke(t, "", "bundleguard validate "+doubtful).expect(t, 0,
		"warning: size.limit is 2.00 MiB, but etcd takes only 1.50 MiB")
	invoke(t, "", "bundleguard validate --strict "+doubtful).expect(t, exitFindings)

	ending := "size: {exceptions: [{name: shop, reason: being split, until: " + time.Now().AddDate(0, 0,
		3).Format(time.DateOnly) + "}]}"
	invoke(t, ending, "bundleguard validate - --strict").expect(t, 0, "note: the size exception for name shop ends at",
		"(being split)")

	for _, c := range []struct{ stdin, args, want string }{
		{"size: {limit: 1.4MB}", "-", `line 1: size.limit: "1.4MB" is not a quantity of bytes; write 1.4M or 1.4Mi`},
		{"", "-", "standard input is empty"},
		{"", "", "name one file"},
		{"", "--live", "no cluster is configured"},
	} {
		assert.Contains(t, invoke(t, c.stdin, "bundleguard validate "+c.args).expect(t, exitFailed).errOut, c.want)
	}
}
