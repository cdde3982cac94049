package check_test

import (
	"encoding/base64"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bundleguard/bundleguard/internal/cmd/check"
	"github.com/bundleguard/bundleguard/internal/cmd/cmdtest"
	"github.com/bundleguard/bundleguard/internal/cmd/cmdutil"
	"github.com/bundleguard/bundleguard/test/fixture"
)

const shopManifest = "apiVersion: fleet.cattle.io/v1alpha1\nkind: GitRepo\nmetadata: {name: shop, namespace: " +
	"fleet-default}\nspec: "

type tree map[string]string

// app is a folder that makes one Bundle of about that size, with text of its own.
func app(folder string, size int) tree {
	text := strings.ReplaceAll(fixture.ChartText(0, size), "\n", " # "+folder+"\n")
	return tree{folder + "/fleet.yaml": "{}", folder + "/app.yaml": "kind: ConfigMap\n" + text}
}

func save(t *testing.T, trees ...tree) {
	for _, files := range trees {
		for name, text := range files {
			require.NoError(t, os.MkdirAll(filepath.Dir(name), 0o700))
			require.NoError(t, os.WriteFile(name, []byte(text), 0o600))
		}
	}
}

// inFolder works in a new folder, with the stand-in for Fleet's CLI on PATH.
func inFolder(t *testing.T, trees ...tree) {
	self, err := os.Executable()
	require.NoError(t, err)
	bin := t.TempDir()
	require.NoError(t, os.Symlink(self, filepath.Join(bin, "fleet")))
	t.Setenv("PATH", bin+string(os.PathListSeparator)+os.Getenv("PATH"))
	t.Setenv("GIT_CONFIG_GLOBAL",
		cmdtest.SaveFile(t, "gitconfig",
			"[user]\nname = test\nemail = test@example.invalid\n[protocol]\nallow = always\n"))
	t.Setenv("GORACE", "atexit_sleep_ms=0")
	t.Chdir(t.TempDir())
	save(t, trees...)
}

func runGit(t *testing.T, args ...string) string {
	out, err := exec.Command("git", args...).CombinedOutput()
	require.NoError(t, err, string(out))
	return string(out)
}

func commitAll(t *testing.T) {
	runGit(t, "init", "--quiet", "--initial-branch=main")
	runGit(t, "add", "--all")
	runGit(t, "commit", "--quiet", "--message=next")
}

func inRepo(t *testing.T, trees ...tree) {
	inFolder(t, trees...)
	commitAll(t)
}

func checkJSON(t *testing.T, code int, flags string) check.Result {
	t.Helper()
	return cmdtest.Decode[check.Result](t, cmdtest.Run(t, "", "bundleguard check -o json "+flags).Expect(t, code))
}

func changesOf(r check.Result) (all []string) {
	for _, c := range r.Merge.Changes {
		all = append(
			all,
			strings.Join(strings.Fields(fmt.Sprint(c.Type, " ", c.Name, " ", c.From, " ", strings.Join(c.Files, " "))),
				" "),
		)
	}
	return all
}

func verdictsOf(r check.Result) (all []string) {
	for _, o := range r.Objects {
		all = append(all, fmt.Sprint(o.Namespace, "/", o.Name, " ", o.Verdict))
	}
	for _, path := range r.Paths {
		all = append(all, fmt.Sprint(path.Path, " ", path.Verdict))
	}
	return all
}

func TestCheckListsWhatMergingDoes(t *testing.T) {
	inRepo(t, app("web", 5000), app("api", 2000), app("old", 3000), app("db", 4000), app("pinned", 1000),
		tree{"pinned/fleet.yaml": "name: shop-pinned", ".gitignore": "*.tmp", ".gitattributes": "api/** export-ignore"})
	runGit(t, "mv", "db", "store")
	runGit(t, "mv", "pinned", "elsewhere")
	require.NoError(t, os.RemoveAll("old"))
	save(t, app("web", 9000), app("cart", 3000), tree{"api/notes.tmp": "never committed", "store/more.yaml": "a: b"})
	status := runGit(t, "status", "--porcelain", "--ignored")

	r := checkJSON(t, 0, "--base main --gitrepo shop")
	assert.Equal(t, []string{
		"new shop-cart", "changed shop-web app.yaml", "moved shop-store shop-db more.yaml", "gone shop-old",
		"relabelled shop-api", "relabelled shop-pinned",
	}, changesOf(r))
	assert.InDelta(t, 4500, r.Merge.Changes[1].SizeAfter-r.Merge.Changes[1].SizeBefore, 500)
	assert.Equal(t, status, runGit(t, "status", "--porcelain", "--ignored"))
	cmdtest.Run(t, "", "bundleguard check --base main --gitrepo shop old api").Expect(t, 0, "no-bundle old",
		"main: 1 gone and 1 relabelled.", "Add --clusters")

	for flags, want := range map[string]string{
		"--base nowhere": "--base nowhere is no commit", "--base=--all": "is no commit",
		"--base=": "takes a Git revision", "--base main web/app.yaml": "is no directory",
		"--base main " + t.TempDir(): "needs a Git repo", "--base main api typo": "typo: there is no such",
		"--base main --max-stored 1Mi":               "needs --base and --clusters",
		"--gitrepo missing.yaml":                     "cannot open missing.yaml",
		"--base main --clusters 5 --max-stored lots": "use a size",
	} {
		assert.Contains(t, cmdtest.Run(t, "", "bundleguard check "+flags).Expect(t, cmdutil.ExitFailed).ErrOut, want)
	}
}

// The repo has the shape of the real-Fleet suite's, and the figures are what etcd stored there, less the polls.
func TestTheEstimateOfACommitIsNearWhatRealFleetStored(t *testing.T) {
	files, random := tree{"shop.yaml": shopManifest + "{paths: ['part*']}"}, rand.NewChaCha8([32]byte{})
	for i := range 20 {
		folder, size := fmt.Sprint("part", i), 26_000
		files[folder+"/fleet.yaml"] = "{}"
		if i < 5 {
			ballast := make([]byte, 54_000)
			_, _ = random.Read(ballast)
			files[folder+"/ballast.txt"], size = base64.StdEncoding.EncodeToString(ballast), 618_000
		}
		files[folder+"/app.yaml"] = strings.Repeat("---\nkind: ConfigMap\n", 25) + fixture.ChartText(i, size)
	}
	inRepo(t, files)
	const flags = "--gitrepo shop.yaml --base main --clusters 50 "
	near := func(e *check.Estimate, plain, guarded, absorbed float64) {
		t.Helper()
		assert.InEpsilonSlice(t, []float64{plain, guarded, absorbed},
			[]float64{float64(e.Bytes), float64(e.GuardedBytes), float64(e.AbsorbedBytes)}, 0.25)
	}
	near(checkJSON(t, 0, flags).Merge.Stores, 11.4e6, 11.4e6, 1.28e6)
	save(t, tree{"part0/version.yaml": "version: 2"})
	near(checkJSON(t, 0, flags).Merge.Stores, 92.1e6, 18.1e6, 8.42e6)
}

func TestMaxStoredGoesByTheGivenConfig(t *testing.T) {
	inRepo(t, app("web", 100_000), app("api", 100_000))
	with := func(config string) string {
		return "bundleguard check --base main --gitrepo shop -n prod --clusters 10 --max-stored 100Ki " +
			"--config " + cmdtest.SaveFile(
			t,
			"config.yaml",
			config,
		)
	}
	for _, config := range []string{"{}", "{mode: observe, noop: {commits: absorb}}", "{noop: {commits: absorb}, " +
		"exempt: {namespaces: [prod]}}"} {
		cmdtest.Run(t, "", with(config)).Expect(t, cmdutil.ExitFindings, "over the 100 KiB that --max-stored allows")
	}
	cmdtest.Run(t, "", with("namespaces: {prod: {noop: {commits: absorb}}}")).Expect(t, 0, "(2 Bundles) relabelled",
		" 0 B ")
}

func TestCheckBuildsASubmoduleAtTheBase(t *testing.T) {
	inRepo(t, app("web", 1000))
	vendor, _ := os.Getwd()
	inRepo(t, app("api", 1000))
	runGit(t, "submodule", "--quiet", "add", vendor, "vendor")
	commitAll(t)
	assert.Equal(t, []string{"relabelled shop-api", "relabelled shop-vendor-web"},
		changesOf(checkJSON(t, 0, "--base main --gitrepo shop")))
}

func TestCheckWritesNothingThroughALink(t *testing.T) {
	inRepo(t, app("web", 1000), tree{"data/notes.txt": "mine"})
	elsewhere := filepath.Join(t.TempDir(), "data")
	require.NoError(t, errors.Join(os.Rename("data", elsewhere), os.Symlink(elsewhere, "data")))
	cmdtest.Run(t, "", "bundleguard check web").Expect(t, 0, " ok ")
	text, _ := os.ReadFile("data/notes.txt")
	assert.Equal(t, "mine", string(text))
}

func TestMovingAnOversizedBundleFails(t *testing.T) {
	const line = "bundleguard check --base main --gitrepo shop --size-limit 20Ki --size-warn 10Ki"
	inRepo(t, app("web", 30_000))
	cmdtest.Run(t, "", line).Expect(t, 0, "large", "as it is at the base revision")
	runGit(t, "mv", "web", "site")
	cmdtest.Run(t, "", line).Expect(t, cmdutil.ExitFindings, "too-large", "the Bundle shop-web under a new name",
		"counts as new")
	save(t, tree{"site/fleet.yaml": "name: shop-web"})
	cmdtest.Run(t, "", line).Expect(t, 0, "shop-web relabelled")
}

func TestCheckTakesTheGitReposManifest(t *testing.T) {
	plain := func(folder string) tree { return tree{folder + "/app.yaml": "kind: ConfigMap # " + folder} }
	inRepo(t, plain("apps/web"), plain("apps/api"), plain("lab"),
		tree{"shop.yaml": "\ufeff" + shopManifest + "{paths: [/apps/web/]}\r\n"})
	cmdtest.Run(t, "", "bundleguard check .").Expect(t, 0, "pass its manifest with --gitrepo FILE")
	assert.Contains(t, cmdtest.Run(t, "", "bundleguard check shop.yaml").Expect(t, cmdutil.ExitFailed).ErrOut,
		"manifest with --gitrepo")

	// The commit changes the GitRepo too, and is checked from a folder below the top.
	save(t, tree{"shop.yaml": shopManifest + "{paths: ['apps/*', ../outside], targetNamespace: shop}"})
	t.Chdir("lab")
	r := checkJSON(t, 0, "--gitrepo ../shop.yaml --base main")
	assert.Equal(t,
		[]string{"fleet-default/shop-apps-api ok", "fleet-default/shop-apps-web ok", "../outside no-bundle"},
		verdictsOf(r))
	assert.Equal(t, []string{"new shop-apps-api", "changed shop-apps-web"}, changesOf(r))
	assert.Empty(t, r.Notes)

	cmdtest.Run(t, shopManifest+"{bundles: [{base: lab, options: test.yaml}, {base: apps}]}",
		"bundleguard check --gitrepo - ..").Expect(t, 0, "bundle/shop-lab-test ", "bundle/shop-apps ")
	assert.Contains(
		t,
		cmdtest.Run(t, shopManifest+"{paths: apps}", "bundleguard check --gitrepo -").Expect(t,
			cmdutil.ExitFailed).ErrOut,
		"a field of the wrong type",
	)
}

func TestABadPathHidesNoOtherVerdict(t *testing.T) {
	inRepo(t, app("apps/web", 30_000), app("apps/api", 1000), app("apps/api/jobs", 1000),
		tree{"docs/README.md": "hello"})
	save(t, tree{"apps/api/fleet.yaml": "a: ["})
	r := checkJSON(t, cmdutil.ExitFailed, "--gitrepo shop --size-limit 20Ki apps docs deleted")
	assert.Equal(
		t,
		[]string{
			"fleet-local/shop-apps-api-jobs ok",
			"fleet-local/shop-apps-web too-large",
			"deleted broken",
			"apps/api broken",
			"docs no-bundle",
		},
		verdictsOf(r),
	)
	assert.Contains(t, r.Paths[1].Reason, "(exit status 1): reading fleet.yaml")
	cmdtest.Run(t, "", "bundleguard check --strict apps/web docs").Expect(t, 0, "no-bundle docs")

	// A Bundle that does not build is not gone, and one that builds again does not fail the commit that mends it.
	assert.Equal(t, []string{"relabelled shop-apps-api-jobs", "relabelled shop-apps-web"},
		changesOf(checkJSON(t, cmdutil.ExitFailed, "--gitrepo shop --base main")))
	commitAll(t)
	save(t, app("apps/api", 1000))
	cmdtest.Run(t, "", "bundleguard check --gitrepo shop --base main").Expect(t, 0, "shop-apps-api new",
		"apps/api does not build at main")
}

func TestAChartWithAFileDependencyIsBuiltInACopy(t *testing.T) {
	chart := tree{
		"apps/web/Chart.yaml": "dependencies:\n- repository: file://../../common",
		"common/Chart.yaml":   "name: common",
	}
	inFolder(t, chart)
	const unstable = "Two builds of the same files differ in charts/common.tgz, so every commit"
	cmdtest.Run(t, "", "bundleguard check apps/web").Expect(t, 0, "unstable", unstable, "helm dependency update")
	commitAll(t)
	cmdtest.Run(t, "", "bundleguard check apps/web --base main --strict").Expect(t, cmdutil.ExitFindings, unstable,
		"1 changed")
	assert.NoDirExists(t, "apps/web/charts")

	save(t, tree{"apps/web/charts/common.tgz": "vendored"})
	cmdtest.Run(t, "", "bundleguard check apps/web --strict").Expect(t, 0, " ok ")

	piped := bundleYAML(t, "a", 2000) + "Getting updates for unmanaged Helm repositories...\n...Successfully got an " +
		"update\nSaving 1 charts\n" + bundleYAML(t, "b", 2000)
	cmdtest.Run(t, piped, "bundleguard check").Expect(t, 0, "bundle/a", "bundle/b")
}

func TestMarkdownKeepsNamesAsText(t *testing.T) {
	const name = "a|b\\|`@team <img>```[x](y)\x1b.yaml"
	inRepo(t, app("web", 1000), app("api", 1000), app("db", 1000))
	save(t, tree{"web/" + name: strings.Repeat("x", 30_000)})
	out := cmdtest.Run(
		t,
		"",
		"bundleguard check --base main --gitrepo shop --size-limit 20Ki --clusters 3 -o markdown",
	).Expect(t, cmdutil.ExitFindings, "### bundleguard check: 1 too-large and 2 ok",
		"Compared with `main`: 1 changed and 2 relabelled. On 3 clusters", "| `(2 Bundles)` | `relabelled` |",
		"| ```` a\\|b\\ \\|`@team <img>```[x](y)\\x1b.yaml ```` |").Out
	_, details, fenced := strings.Cut(out, "\n``````text\n")
	assert.True(t, fenced && strings.HasSuffix(details, "\n``````\n") && strings.Contains(details, "@team"), out)
	assert.NotContains(t, out, "shop-api")
}

func TestCheckWarnsOfAHelmReleaseThatOverflowsItsSecret(t *testing.T) {
	random := make([]byte, 559<<10*3/4)
	_, _ = rand.NewChaCha8([32]byte{}).Read(random)
	noise := base64.StdEncoding.EncodeToString(random)
	with := func(name, content string) string {
		b := fixture.NewBundle("fleet-default", "a", 0)
		b.Spec.Resources = append(b.Spec.Resources, fixture.File{Name: name, Content: content})
		if !strings.Contains(name, "/") {
			b.Spec.Resources = b.Spec.Resources[1:] // It is no chart.
		}
		return string(fixture.JSON(b))
	}
	for _, name := range []string{"templates/data.yaml", "data.yaml"} {
		cmdtest.Run(t, with(name, noise), "bundleguard check --strict").Expect(t, cmdutil.ExitFindings, "large",
			"the install will fail on every cluster, whose API server refuses the Secret with a 422",
			"Its Helm release would take about 1.2", "at most 1.00 MiB")
		cmdtest.Run(t, with(name, fixture.ChartText(1, len(noise))), "bundleguard check --strict").Expect(t, 0, " ok ")
	}
	// These are in the release once, or not at all.
	for _, name := range []string{"crds/data.yaml", "charts/sub/templates/data.yaml", "data.txt"} {
		cmdtest.Run(t, with(name, noise), "bundleguard check --strict").Expect(t, 0, " ok ")
	}
}

func TestCheckExplainsWhyALargerBundleIsSmaller(t *testing.T) {
	b := fixture.NewBundle("fleet-default", "a", 950_000)
	plain := checked(t, string(fixture.JSON(b)), "")
	cmdtest.Run(t, string(fixture.JSON(b)), "bundleguard check").Expect(t, 0, "large", "only from 1,000,000 bytes",
		"`fleet apply --compress`", "a GitRepo cannot")
	compressFiles(b)
	assert.InEpsilon(t, checked(t, string(fixture.JSON(b)), "").Size, plain.CompressedSize, 0.01)

	b = fixture.NewBundle("fleet-default", "a", 1_280_000)
	compressFiles(b)
	cmdtest.Run(t, string(fixture.JSON(b)), "bundleguard check").Expect(t, 0, " ok ",
		"Fleet compressed its files, since it takes 1.22 MiB without that")
}

func TestEveryBundleOfANewGitRepoIsNew(t *testing.T) {
	const paths, flags = "{paths: [web, pinned]}", " --base main --size-limit 20Ki --size-warn 10Ki"
	const shop = shopManifest + paths
	store := strings.Replace(shop, "name: shop", "name: store", 1)
	unchanged := []string{"relabelled kept", "relabelled shop-web"}
	for name, c := range map[string]struct {
		files    tree
		manifest string
		code     int
		want     []string
	}{
		"renamed": {
			tree{"shop.yaml": store}, "shop.yaml", cmdutil.ExitFindings,
			[]string{"new kept", "new store-web", "gone kept", "gone shop-web"},
		},
		"in another namespace": {
			tree{"shop.yaml": strings.Replace(shop, "fleet-default", "prod", 1)}, "shop.yaml", cmdutil.ExitFindings,
			[]string{"new kept", "new shop-web", "gone kept", "gone shop-web"},
		},
		"added": {
			tree{"store.yaml": store}, "store.yaml", cmdutil.ExitFindings, []string{"new kept", "new store-web"},
		},
		"copied": {
			tree{"prod.yaml": shop}, "prod.yaml", cmdutil.ExitFindings, []string{"new kept", "new shop-web"},
		},
		"in another file":  {tree{"shop.yaml": "", "all.yaml": shop}, "all.yaml", 0, unchanged},
		"ignored by Git":   {tree{"shop.tmp": shop}, "shop.tmp", 0, unchanged},
		"outside the repo": {nil, cmdtest.SaveFile(t, "shop.yaml", shop), 0, unchanged},
		"from the cluster": {
			tree{"live.yaml": strings.Replace(shop, "name: shop", "uid: a1, name: shop", 1)}, "live.yaml", 0, unchanged,
		},
		"in place of one that went to another file": {
			tree{"shop.yaml": store, "old.yaml": shop}, "shop.yaml", cmdutil.ExitFindings,
			[]string{"new kept", "new store-web"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			inRepo(t, app("web", 1000), app("pinned", 30_000),
				tree{"pinned/fleet.yaml": "name: kept", "shop.yaml": shop, ".gitignore": "*.tmp"})
			save(t, c.files)
			assert.Equal(t, c.want, changesOf(checkJSON(t, c.code, "--gitrepo "+c.manifest+flags)))
		})
	}
}

func TestCheckReadsFromGitWhatASparseCheckoutLacks(t *testing.T) {
	for _, index := range []string{"--no-sparse-index", "--sparse-index"} {
		inRepo(t, app("web", 1000), app("api", 1000), app("db", 1000), app("old", 1000))
		runGit(t, "switch", "--quiet", "--create", "next")
		save(t, app("db", 30_000))
		commitAll(t)
		runGit(t, "sparse-checkout", "set", "--cone", index, "web", "old")
		require.NoError(t, os.RemoveAll("old"))
		save(t, app("web", 2000))

		r := checkJSON(t, cmdutil.ExitFindings, "--base main --gitrepo shop --size-limit 20Ki web api db old")
		want := []string{
			"changed shop-db app.yaml",
			"changed shop-web app.yaml",
			"gone shop-old",
			"relabelled shop-api",
		}
		assert.Equal(t, want, changesOf(r))
		assert.Empty(t, r.Notes)
		assert.NoDirExists(t, "db")
	}
}

func TestCheckNamesTheFleetignoreLinesThatMatchNothing(t *testing.T) {
	const matching = "# notes\r\n\r\ndocs\r\ndashboards/*  \r\n*.md\r\n"
	inFolder(t, app("web", 100), tree{
		"web/dashboards/a.json": "{}", "web/docs/deep/b.md": "b", "web/sub/c.txt": "c", "web/.hidden/d.tmp": "d",
		"web/.fleetignore": matching,
	})
	assert.Empty(t, checkJSON(t, 0, "web").Notes)

	save(t, tree{
		"web/.fleetignore":     matching + "dashboards/\n/docs\ndocs/deep/*\nsub/*.txt\n*.tmp\n",
		"web/sub/.fleetignore": "c.txt\na.json",
		".fleetignore":         "*.json",
	})
	got := cmdtest.Run(t, "", "bundleguard check . --strict").Expect(t, 0,
		`In web/.fleetignore, nothing matches "dashboards/", "/docs", "docs/deep/*", "sub/*.txt" and "*.tmp". Unlike`,
		`In web/sub/.fleetignore, nothing matches "a.json".`,
		`In .fleetignore, nothing matches "*.json". A folder that has a fleet.yaml needs its own`)
	assert.Equal(t, 3, strings.Count(got.Out, "nothing matches"))

	// With a manifest of its own, the top is a Bundle too, and holds the files of web.
	save(t, tree{"loose.yaml": "{}"})
	assert.NotContains(t, cmdtest.Run(t, "", "bundleguard check .").Expect(t, 0).Out, "In .fleetignore")
}
