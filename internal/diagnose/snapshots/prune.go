package snapshots

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"
)

const (
	rke2 = "rke2"
	k3s  = "k3s"
)

// tool is one release's etcd-snapshot command.
type tool struct {
	program string
	// serverFlag picks the server to talk to. It is empty in releases whose command works on the local disk itself.
	serverFlag string
	// retentionFlag is spelled as in the config file wherever the release allows: two spellings of one flag are an error.
	retentionFlag string
	// guessed means that the API server's version named no release.
	guessed bool
	hasS3   bool
}

// firstPatches gives, for each minor version in which the flags changed, the first patch release that took
// --etcd-snapshot-retention, that took --server, and that renamed the latter to --etcd-server.
var firstPatches = map[uint]struct{ retention, server, etcdServer uint }{
	26: {15, 99, 99},
	27: {12, 13, 16},
	28: {8, 9, 12},
	29: {3, 4, 7},
	30: {0, 0, 3},
}

func detect(serverVersion string, all []Snapshot) tool {
	t := tool{serverFlag: "--etcd-server", retentionFlag: "--etcd-snapshot-retention"}
	t.hasS3 = slices.ContainsFunc(all, func(s Snapshot) bool { return s.bucket != "" })
	for _, program := range []string{rke2, k3s} {
		if strings.Contains(serverVersion, "+"+program) {
			t.program = program
		}
	}
	release, err := version.ParseGeneric(serverVersion)
	if t.guessed = t.program == "" || err != nil; t.guessed {
		for _, snapshot := range all {
			t.program = cmp.Or(t.program, snapshot.distribution)
		}
		t.program = cmp.Or(t.program, rke2)
		return t
	}

	first, changed := firstPatches[release.Minor()]
	switch patch := release.Patch(); {
	case release.Minor() < 26 || changed && patch < first.retention:
		t.serverFlag, t.retentionFlag = "", "--snapshot-retention"
	case changed && patch < first.server:
		t.serverFlag = ""
	case changed && patch < first.etcdServer:
		t.serverFlag = "--server"
	}
	return t
}

func (t tool) localServer() string {
	if t.program == k3s {
		return "https://localhost:6443"
	}
	return "https://localhost:9345"
}

func (t tool) prune(prefix string, retention int, s3 bool) string {
	command := "sudo " + t.program + " etcd-snapshot prune"
	if t.serverFlag != "" {
		command += " " + t.serverFlag + " " + t.localServer()
	}
	command += fmt.Sprintf(" --name %s %s %d", shellWord(prefix), t.retentionFlag, retention)
	switch {
	case s3:
		command += " --etcd-s3"
	case t.hasS3:
		command += " --etcd-s3=false" // Otherwise the config file has each node prune the bucket too.
	}
	return command
}

func (t tool) notes() []string {
	notes := []string{"Each node prunes only its own disk, so run each command on the node that it is listed under."}
	if t.guessed {
		notes = append(notes, fmt.Sprintf("The API server's version names no RKE2 or k3s release, so the commands are for a current %s. "+
			"Releases from April to June 2024 need --server %s in place of --etcd-server.", t.program, t.localServer()))
	}
	if t.hasS3 {
		notes = append(notes, "The S3 command takes the bucket and its keys from the node's config, and prunes that node's disk too. "+
			"Releases that have --etcd-s3-retention take the bucket's count from that flag.")
	}
	return notes
}

var plainWord = regexp.MustCompile(`^[A-Za-z0-9._-]+$`)

// shellWord quotes a name for a command that someone will paste into a root shell.
func shellWord(word string) string {
	if plainWord.MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}
