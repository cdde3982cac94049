package promises

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bundleguard/bundleguard/internal/cmd/top"
	"github.com/bundleguard/bundleguard/internal/fleet"
	"github.com/bundleguard/bundleguard/test/command"
)

func TestTopSaysThatABundleIsBehindForAsLongAsItIs(t *testing.T) {
	t.Parallel()
	s := newScene(t, oneRewrite(maxDelay))
	ask := func(object string, more ...string) *command.Run {
		return shared.Command(t, "", append([]string{"top", object, "--url", s.guard.AdminURL()}, more...)...).Wait()
	}
	// The last of twelve is not among the ten that status names.
	var names []string
	for i := range 12 {
		names = append(names, fmt.Sprint("app-", i))
	}
	f := s.startScript(t, map[string]string{fleet.GitRepoLabel: "shop"}, names...)
	for _, name := range names {
		require.Equal(t, 1, f.count(name, 1))
	}
	ask("bundle/app-11").Expect(0, "Not behind", "nor of its GitRepo "+s.namespace+"/shop")

	start := time.Now()
	for _, name := range names {
		require.Equal(t, 1, f.count(name, 2))
	}
	behind := command.Decode[top.Ranking](ask("bundle/app-11", "-o", "json")).Behind.Objects
	require.Len(t, behind, 1)
	require.Equal(t, "Bundle "+s.namespace+"/app-11", behind[0].Object)
	require.WithinRange(t, behind[0].Since, start, time.Now())
	require.WithinRange(t, behind[0].WakeBy, behind[0].Since, behind[0].Since.Add(maxDelay))
	ask("gitrepo/shop").Expect(0, "Behind: Bundle "+s.namespace+"/app-")

	awaitTruth(t, maxDelay+waitLimit, f.bundles["app-11"])
	require.NotContains(t, ask("bundle/app-11").Expect(0).Out.String(), "Behind: Bundle")
}
