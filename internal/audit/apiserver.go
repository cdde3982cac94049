package audit

import (
	"bytes"
	"cmp"
	"encoding/json"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/bundleguard/bundleguard/internal/admission"
	"github.com/bundleguard/bundleguard/internal/config"
)

// A record travels through the API server's own audit log as annotations, each named "WEBHOOK/FIELD", on the request's
// event.

type annotated[T any] struct {
	key   string
	field *T
}

func (r *Record) annotatedTexts() []annotated[string] {
	return []annotated[string]{
		// The event has only the resource's name for the kind, and no name for an object that was to get a generated
		// one.
		{"kind", &r.Kind}, {"name", &r.Name},
		{"rule", (*string)(&r.Rule)}, {"class", &r.Class}, {"mode", &r.Mode},
		{"gitRepo", &r.GitRepo}, {"helmOp", &r.HelmOp}, {"bundle", &r.Bundle}, {"cluster", &r.Cluster},
		{"commit", &r.Commit},
		{"fingerprint", &r.Fingerprint}, {"oldFingerprint", &r.OldFingerprint},
	}
}

func (r *Record) annotatedNumbers() []annotated[int64] {
	return []annotated[int64]{
		{"size", &r.Size},
		{"oldSize", &r.OldSize},
		{"sizeLimit", &r.SizeLimit},
		{"bytes", &r.Bytes},
	}
}

// event is the part of an audit.k8s.io Event that makes a record. The objects that an event may hold are never decoded.
type event struct {
	Stage, RequestURI        string
	User, ImpersonatedUser   struct{ Username string }
	ObjectRef                struct{ APIGroup, Resource, Subresource, Namespace, Name, UID string }
	RequestReceivedTimestamp time.Time
	ResponseStatus           struct {
		Code    int32
		Message string
	}
	Annotations map[string]string
	// Items is set in the EventList that the API server sends to an audit webhook.
	Items []event
}

// isEvent needs only the start of a line, where the API server puts the version.
func isEvent(line []byte) bool {
	return bytes.Contains(line[:min(len(line), 512)], []byte(`"apiVersion":"audit.k8s.io/`))
}

// recordsInEvent reads a line for which isEvent holds.
func recordsInEvent(line []byte) (records []Record, err error) {
	if !bytes.Contains(line, []byte(`/fingerprint"`)) {
		return nil, nil
	}
	var list event
	if err := json.NewDecoder(bytes.NewReader(line[max(0, bytes.IndexByte(line, '{')):])).Decode(&list); err != nil {
		return nil, err
	}
	for _, e := range append(list.Items, list) {
		for _, key := range slices.Sorted(maps.Keys(e.Annotations)) {
			hook, found := strings.CutSuffix(key, "/fingerprint")
			if found && e.Stage == "ResponseComplete" && e.Annotations[hook+"/rule"] != "" &&
				e.Annotations[hook+"/action"] != "" {
				records = append(records, e.record(hook))
			}
		}
	}
	return records, nil
}

func (e *event) record(hook string) Record {
	annotation := func(key string) string { return e.Annotations[hook+"/"+key] }
	object := e.ObjectRef
	r := Record{
		Format: Format, Time: e.RequestReceivedTimestamp.UTC(), Action: admission.ParseOutcome(annotation("action")),
		Kind: object.Resource, Namespace: object.Namespace, Name: object.Name, UID: object.UID,
		Subresource: object.Subresource,
		Writer:      cmp.Or(e.ImpersonatedUser.Username, e.User.Username), Operation: "UPDATE", Count: 1,
	}
	for _, text := range r.annotatedTexts() {
		*text.field = cmp.Or(annotation(text.key), *text.field)
	}
	for _, number := range r.annotatedNumbers() {
		*number.field, _ = strconv.ParseInt(annotation(number.key), 10, 64) // An earlier release sent fewer.
	}
	if paths := annotation("paths"); paths != "" {
		r.Paths = strings.Split(paths, ",")
	}
	if kind, found := config.Defaults().Kinds.Find(object.Resource + "." + object.APIGroup); found {
		r.Kind = kind.String()
	}
	// A patch can create too, so the verb does not tell.
	if r.OldFingerprint == "" {
		r.Operation = "CREATE"
	}
	if uri, err := url.Parse(e.RequestURI); err == nil {
		r.DryRun = uri.Query().Has("dryRun")
	}
	saving, err := strconv.ParseInt(annotation("avoidedBytes"), 10, 64)
	if err == nil {
		r.setSaving(saving)
	}
	// Any other error's text may quote the object.
	if _, refusal, ours := strings.Cut(e.ResponseStatus.Message, hook+`" denied the request: `); ours {
		r.Code, r.Message = e.ResponseStatus.Code, refusal
	}
	return r
}
