package policy

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/bundleguard/bundleguard/dedupe"
	"github.com/bundleguard/bundleguard/internal/admission/config"
	"github.com/bundleguard/bundleguard/internal/fleet"
	"github.com/bundleguard/bundleguard/internal/text/rawjson"
	"github.com/bundleguard/bundleguard/internal/text/render"
)

// sizeMemory is what the size rules remember between writes.
type sizeMemory struct{}

// warnNearEtcdLimit warns of a write that passes and nears etcd's request limit, past which it would fail with an error
// that names no cause.
func warnNearEtcdLimit(d *Decision, settings config.Settings) {
	const margin = 136 << 10
	if d.Action == Pass && d.StoredBytes >= settings.EtcdLimit-margin {
		d.warn(RuleEtcdLimit, nearEtcdLimit(d, settings))
	}
}

// judgeSize refuses the write that takes an object over the limit, and warns of a large one.
func (e *Engine) judgeSize(d *Decision, settings config.Settings) {
	switch {
	case !d.Kind.SizeLimit, d.scope() == dedupe.Status:
	case d.Size > d.SizeLimit && mayRefuseForSize(d):
		d.reject(RuleSizeLimit, http.StatusRequestEntityTooLarge, tooLarge(d))
	case d.Size > d.SizeLimit || d.Size >= settings.SizeWarn:
		d.warn(RuleSizeWarning, gettingLarge(d))
	}
}

func mayRefuseForSize(d *Decision) bool {
	stored, incoming := d.Request.Stored, d.Request.Incoming
	switch {
	case fleet.ExemptFromSizeLimit(d.Request.User, d.Object):
		return false
	case stored == nil:
		return true
	case d.OldSize > d.SizeLimit, d.Kind.ProtectUpdates:
		// The first must stay free to shrink in steps. The second is spared whoever writes it, since a mistake about
		// who Fleet is could uninstall a workload.
		return false
	default:
		// Fleet's commit label and finalizer must pass even when their few bytes cross the limit.
		onlyLabels := !slices.ContainsFunc(d.Paths, func(path string) bool { return !strings.HasPrefix(path, "metadata.labels") })
		return !onlyLabels && slices.Equal(finalizers(stored), finalizers(incoming))
	}
}

func finalizers(doc *dedupe.Document) []string {
	var names []string
	for _, name := range rawjson.All(doc.Metadata("finalizers")) {
		if names = append(names, rawjson.String(name)); len(names) == rawjson.MaxEntries {
			break
		}
	}
	return names
}

func tooLarge(d *Decision) string {
	message := fmt.Sprintf("%s is %s (%d bytes), over the limit of %s (%d bytes).",
		d.Object, render.Bytes(d.Size), d.Size, render.Bytes(d.SizeLimit), d.SizeLimit)
	var files []string
	for _, file := range fleet.LargestFiles(d.Request.Incoming, 3) {
		files = append(files, fmt.Sprintf("%.120q (%s)", file.Name, render.Bytes(file.Bytes)))
	}
	if len(files) > 0 {
		message += " Largest files: " + strings.Join(files, ", ") + "."
	}
	return message + " Ways out: " + strings.Join(WaysOut(d.Kind), "; ")
}

// WaysOut lists what can be done about an oversized object.
func WaysOut(kind *fleet.Kind) []string {
	return append(slices.Clone(kind.WaysOut), "raise size.limit in bundleguard's config")
}

func gettingLarge(d *Decision) string {
	return fmt.Sprintf("%s is %s, and etcd stores all of it again on every change; the limit is %s",
		d.Object, render.Bytes(d.Size), render.Bytes(d.SizeLimit))
}

func nearEtcdLimit(d *Decision, settings config.Settings) string {
	return fmt.Sprintf("%s is %s with its status, and by default etcd refuses more than %s",
		d.Object, render.Bytes(d.Bytes), render.Bytes(settings.EtcdLimit))
}
