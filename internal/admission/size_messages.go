package admission

import (
	"fmt"
	"strings"
	"time"

	"github.com/bundleguard/bundleguard/internal/config"
	"github.com/bundleguard/bundleguard/internal/fleet"
	"github.com/bundleguard/bundleguard/internal/printers"
)

// listedInRefusal is how many charts, folders and files a refusal names.
const listedInRefusal = 3

// tooLarge words a refusal. The exception may be nil, or one that has ended or is too low.
func tooLarge(d *Decision, settings config.Settings, exception *config.Exception) string {
	sentences := []string{fmt.Sprintf("%s is %s (%d bytes), over the limit of %s (%d bytes)",
		d.Object, printers.Bytes(d.Size), d.Size, printers.Bytes(d.SizeLimit), d.SizeLimit)}
	if exception != nil && exception.Ended(d.Time) {
		sentences = append(sentences, "Its exception ended at "+printers.Time(exception.Until))
	}
	if d.Object.AppliedFrom() != "" && fleet.IsGitJob(d.Request.User, d.Object) {
		sentences = append(sentences,
			"The commit may be half applied: `bundleguard audit` lists the Bundles that took it")
	}
	contents := fleet.ContentsOf(d.Request.Incoming)
	sentences = appendList(sentences, "Charts", contents.Charts, describeFolder)
	if len(contents.Folders) > 1 {
		sentences = appendList(sentences, "Largest folders", contents.Folders, describeFolder)
	}
	sentences = appendList(sentences, "Largest files", contents.Files, func(file fleet.File) string {
		return fmt.Sprintf("%.120q (%s)", file.ShortName(), printers.Bytes(file.Bytes))
	})
	if contents.Values > 0 {
		sentences = append(sentences, "Helm values: "+printers.Bytes(contents.Values))
	}
	if contents.Encoded > 0 {
		sentences = append(sentences, "Sizes include "+printers.Bytes(contents.Encoded)+" of base64")
	}
	if ways := WaysOut(d, &contents, settings); len(ways) > 0 {
		sentences = append(sentences, "Ways out: "+strings.Join(ways, "; "))
	}
	return strings.Join(sentences, ". ")
}

func appendList[T any](sentences []string, title string, items []T, describe func(T) string) []string {
	var described []string
	for _, item := range items[:min(len(items), listedInRefusal)] {
		described = append(described, describe(item))
	}
	if described == nil {
		return sentences
	}
	return append(sentences, title+": "+strings.Join(described, ", "))
}

func describeFolder(folder fleet.Folder) string {
	return fmt.Sprintf("%.120q (%s in %s)", folder.Name, printers.Bytes(folder.Bytes),
		printers.Count(folder.Files, "file"))
}

// WaysOut lists what can be done about a refused object. It offers an exception only for one that etcd would take.
func WaysOut(d *Decision, contents *fleet.Contents, settings config.Settings) []string {
	ways := contents.WaysOut(d.Kind)
	if OverEtcdLimit(d.Bytes, settings) {
		return ways
	}
	// The limit leaves a twentieth to grow into. The date is the same for a whole day of retries.
	limit := min(d.Size+d.Size/20+1023, settings.EtcdLimit) >> 10
	return append(ways, fmt.Sprintf("add this to size.exceptions in bundleguard's config: {namespace: '%s', name: "+
		"'%s', limit: %dKi, until: %s, reason: WHY}",
		d.Object.Namespace, d.Object.Name, limit, d.Time.UTC().AddDate(0, 0, 30).Format(time.DateOnly)))
}

// RoomForStatus completes a sentence about an object of that size. managedFields take none of the room, since the API
// server drops them when etcd would otherwise refuse.
func RoomForStatus(size int64, settings config.Settings) string {
	room := "no room"
	if size < settings.EtcdLimit {
		room = printers.Bytes(settings.EtcdLimit - size)
	}
	return fmt.Sprintf("leaves %s for status below etcd's limit of %s", room, printers.Bytes(settings.EtcdLimit))
}

func gettingLarge(d *Decision, settings config.Settings) string {
	return fmt.Sprintf("%s is %s, which %s. etcd stores all of it again on every change; the limit is %s",
		d.Object, printers.Bytes(d.Size), RoomForStatus(d.Size, settings), printers.Bytes(d.SizeLimit))
}

func passesByException(d *Decision, settings config.Settings, exception *config.Exception) string {
	return fmt.Sprintf("%s is %s, over the limit of %s, and passes by an exception until %s (%.200q). That %s",
		d.Object, printers.Bytes(d.Size), printers.Bytes(settings.SizeLimit), printers.Time(exception.Until),
		exception.Reason, RoomForStatus(d.Size, settings))
}

func passesAsMoved(d *Decision, why string) string {
	return fmt.Sprintf("%s is %s, over the limit of %s. It passes because %s: that workload may have moved, "+
		"and a refusal would leave it uninstalled", d.Object, printers.Bytes(d.Size), printers.Bytes(d.SizeLimit), why)
}

func nearEtcdLimit(d *Decision, settings config.Settings) string {
	return fmt.Sprintf("%s is %s with its status, and etcd refuses more than %s", d.Object, printers.Bytes(d.Bytes),
		printers.Bytes(settings.EtcdLimit))
}
