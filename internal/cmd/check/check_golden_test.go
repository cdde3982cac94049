package check_test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bundleguard/bundleguard/test/golden"
)

const smallLimits = " --size-limit 20Ki --size-warn 10Ki"

// bundleWith returns a Bundle with one file of so many lines, which no other topic shares.
func bundleWith(name, file, topic string, lines int) string {
	var content strings.Builder
	for i := range lines {
		fmt.Fprintf(&content, "%s-%04d: on\n", topic, i)
	}
	resources, _ := json.Marshal([]map[string]string{{"name": file, "content": content.String()}})
	return fmt.Sprintf(`{"apiVersion": "fleet.cattle.io/v1alpha1", "kind": "Bundle", "metadata": {"name": %q}, `+
		`"spec": {"resources": %s}}`+"\n", name, resources)
}

func TestGoldenCheckOfFiles(t *testing.T) {
	s := golden.New(t)
	s.Save("small.json", bundleWith("shop-api", "app.yaml", "api", 100))
	s.Save("large.json", bundleWith("shop-db", "templates/db.yaml", "db", 1000))
	s.Save("huge.json", bundleWith("shop-web", golden.Hostile+".yaml", "web", 2000))
	const all = "check small.json large.json huge.json" + smallLimits
	s.Commands("files", all+" --clusters 50", "check small.json -o wide", "check small.json missing.json")
	s.Commands("files-markdown", all+" -o markdown")
	s.Commands("files-json", "check huge.json -o json --clusters 50"+smallLimits)
}

func TestGoldenCheckOfAPullRequest(t *testing.T) {
	s := golden.New(t)
	// In place of Fleet's CLI, a script prints the Bundle of each folder below the path that it is given last.
	bin := t.TempDir()
	script := "#!/bin/sh\nfor path; do :; done\ncat \"$path\"/*/bundle.json\n"
	require.NoError(t, os.WriteFile(filepath.Join(bin, "fleet"), []byte(script), 0o700))
	t.Setenv("PATH", bin+string(os.PathListSeparator)+os.Getenv("PATH"))
	t.Setenv("GIT_CONFIG_GLOBAL", os.DevNull)

	folder := func(name, file, topic string, lines int) {
		s.Save("apps/"+name+"/bundle.json", bundleWith("shop-"+name, file, topic, lines))
	}
	s.Save("shop.yaml", "apiVersion: fleet.cattle.io/v1alpha1\nkind: GitRepo\n"+
		"metadata: {name: shop, namespace: fleet-default}\nspec: {paths: [apps]}\n")
	for _, name := range []string{"api", "docs", "db", "old", "web"} {
		folder(name, "app.yaml", name, 100)
	}
	for _, line := range []string{
		"init --quiet --initial-branch=main", "add --all",
		"-c user.name=test -c user.email=test@example.invalid commit --quiet --message=base",
		"rm --quiet -r apps/old apps/db",
	} {
		out, err := exec.Command("git", strings.Fields(line)...).CombinedOutput()
		require.NoError(t, err, string(out))
	}
	folder("store", "app.yaml", "db", 100)
	folder("cart", "app.yaml", "cart", 50)
	folder("web", golden.Hostile+".yaml", "web", 2000)

	const check = "check --gitrepo shop.yaml --base main"
	s.Commands("base", check, check+" --clusters 50 --max-stored 1Mi"+smallLimits)
	s.Commands("base-wide", check+" --clusters 50 -o wide")
	s.Commands("base-markdown", check+" --clusters 50 -o markdown"+smallLimits)
	s.Commands("base-yaml", check+" --clusters 50 -o yaml")
}
