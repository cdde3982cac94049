package source_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bundleguard/bundleguard/internal/cmd/source"
	"github.com/bundleguard/bundleguard/internal/config"
	"github.com/bundleguard/bundleguard/internal/etcdfile/etcdfiletest"
)

func TestWhatCannotBeReadIsCountedAndStillShowsALoop(t *testing.T) {
	const release, secret = "/registry/secrets/apps/sh.helm.release.v1.shop.v1", "k8s:enc:aescbc:v1:key:0123456789"
	writes := []etcdfiletest.Write{
		{Key: "compact_rev_key", Value: []byte("7")},
		{Key: "/registry/example.com/widgets/apps/broken", Value: []byte(`[1]`)},
	}
	for n := range 4 {
		encrypted := etcdfiletest.Write{Key: release, Value: fmt.Append(nil, secret, n)}
		writes = append(writes, encrypted, encrypted, etcdfiletest.Write{Key: release})
	}
	name := filepath.Join(t.TempDir(), "db")
	require.NoError(t, etcdfiletest.Create(name, slices.Values(writes)))
	settings, err := config.Parse(nil, nil)
	require.NoError(t, err)

	answer, err := source.Snapshot{Name: name, Config: settings}.Ask(t.Context(), source.Question{})
	require.NoError(t, err)
	require.Equal(t, []string{"Encrypted or undecodable: 9 writes. They are counted, with no writer and no path."},
		answer.Coverage.Gaps)
	require.Len(t, answer.Churn.Objects, 2)
	first := &answer.Churn.Objects[0]
	require.Equal(t, "Secret apps/sh.helm.release.v1.shop.v1", first.ID())
	require.EqualValues(t, 8*(len(release)+len(secret)+1), first.WrittenBytes)
	require.Equal(t, "reinstall-loop", first.Diagnose().Cause.ID)
}
