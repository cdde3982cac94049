package check_test

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"sigs.k8s.io/yaml"

	"github.com/bundleguard/bundleguard/test/fixture"
)

// The test binary stands in for Fleet's CLI when it is run by that name.
func init() {
	if filepath.Base(os.Args[0]) != "fleet" {
		return
	}
	if err := standInForFleet(); err != nil {
		fmt.Fprintf(os.Stderr, "time=\"now\" level=fatal msg=%q\n", err.Error())
		os.Exit(1)
	}
	os.Exit(0)
}

// standInForFleet has those habits of `fleet apply -o -` that check depends on. A folder with a fleet.yaml makes a
// Bundle, and so does a path with other manifests. One broken folder fails them all.
func standInForFleet() error {
	flags := pflag.NewFlagSet("fleet", pflag.ContinueOnError)
	flags.ParseErrorsAllowlist.UnknownFlags = true
	labels, targetNamespace := flags.StringToString("label", nil, ""), flags.String("target-namespace", "", "")
	flags.StringP("output", "o", "", "")
	driven := flags.Bool("driven-scan", false, "")
	if err := flags.Parse(os.Args[2:]); err != nil {
		return err
	}
	pattern, options, _ := strings.Cut(flags.Arg(1), ":")
	tops, _ := filepath.Glob(pattern)
	var folders []string
	for _, top := range tops {
		if *driven {
			folders = append(folders, top)
			continue
		}
		_ = filepath.WalkDir(top, func(name string, _ fs.DirEntry, _ error) error {
			inBundle := slices.ContainsFunc(folders,
				func(folder string) bool { return strings.HasPrefix(name, folder+"/") && hasFleetYAML(folder) })
			if hasFleetYAML(name) {
				folders = append(folders, name)
			} else if filepath.Ext(name) == ".yaml" && !inBundle && !slices.Contains(folders, top) {
				folders = append(folders, top)
			}
			return nil
		})
	}
	if len(folders) == 0 {
		return errors.New("no resource found at the following paths to deploy")
	}

	var out []byte
	for _, folder := range folders {
		b := fixture.NewBundle("fleet-local",
			strings.ReplaceAll(filepath.Join(flags.Arg(0), folder, strings.TrimSuffix(options, ".yaml")), "/", "-"), 0)
		b.Labels, b.Spec.DefaultNamespace = *labels, *targetNamespace
		if err := readFolder(b, folder); err != nil {
			return err
		}
		text, _ := yaml.Marshal(b)
		out = append(out, text...)
	}
	_, err := os.Stdout.Write(out)
	return err
}

func hasFleetYAML(folder string) bool {
	_, err := os.Stat(filepath.Join(folder, "fleet.yaml"))
	return err == nil
}

func readFolder(b *fixture.Bundle, folder string) error {
	settings, _ := os.ReadFile(filepath.Join(folder, "fleet.yaml"))
	named := struct{ Name *string }{&b.Name}
	if err := yaml.Unmarshal(settings, &named); err != nil {
		return fmt.Errorf("reading fleet.yaml: %w", err)
	}
	if err := fetchDependency(folder); err != nil {
		return err
	}
	b.Spec.Resources = nil
	err := fs.WalkDir(os.DirFS(folder), ".", func(name string, _ fs.DirEntry, err error) error {
		if content, err := os.ReadFile(filepath.Join(folder, name)); err == nil && name != "fleet.yaml" {
			b.Spec.Resources = append(b.Spec.Resources, fixture.File{Name: name, Content: string(content)})
		}
		return err
	})
	if len(fixture.JSON(b)) >= 1_000_000 {
		compressFiles(b)
	}
	return err
}

// fetchDependency does as Helm does for one that is not vendored: it talks on standard output, and writes into the
// chart.
func fetchDependency(folder string) error {
	chart, _ := os.ReadFile(filepath.Join(folder, "Chart.yaml"))
	dependency := regexp.MustCompile(`file://(\S+)`).FindSubmatch(chart)
	if _, err := os.Stat(filepath.Join(folder, "charts")); dependency == nil || err == nil {
		return nil
	}
	content, err := os.ReadFile(filepath.Join(folder, string(dependency[1]), "Chart.yaml"))
	fmt.Print("Saving 1 charts\nDeleting outdated charts\n")
	return errors.Join(err, os.Mkdir(filepath.Join(folder, "charts"), 0o700),
		os.WriteFile(filepath.Join(folder, "charts", "common.tgz"), fmt.Append(content, time.Now().Unix()), 0o600))
}

func compressFiles(b *fixture.Bundle) {
	for i, file := range b.Spec.Resources {
		var packed bytes.Buffer
		w := gzip.NewWriter(&packed)
		_, _ = w.Write([]byte(file.Content))
		_ = w.Close()
		b.Spec.Resources[i].Content, b.Spec.Resources[i].Encoding = base64.StdEncoding.EncodeToString(packed.Bytes()),
			"base64+gz"
	}
}
