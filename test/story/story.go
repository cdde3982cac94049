// Package story writes traces: a test changes fixtures step by step, and gets the reviews that a guard would have seen.
package story

import (
	"bytes"
	"cmp"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/bundleguard/bundleguard/internal/churn"
	"github.com/bundleguard/bundleguard/internal/cmd/coverage"
	"github.com/bundleguard/bundleguard/internal/cmd/source"
	"github.com/bundleguard/bundleguard/internal/cmd/source/tracefile"
	"github.com/bundleguard/bundleguard/internal/config"
	"github.com/bundleguard/bundleguard/internal/input"
	"github.com/bundleguard/bundleguard/internal/rawjson"
	"github.com/bundleguard/bundleguard/test/fixture"
	"github.com/bundleguard/bundleguard/test/reviews"
)

// Start is when every story begins.
var Start = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

// Story is a run of writes, a second apart unless Now is moved.
type Story struct {
	Now   time.Time
	Steps []Step
	// stored has the latest state of each object that Put was given.
	stored map[string][]byte
}

// Step is one write.
type Step struct {
	Time   time.Time
	Review []byte
}

// New returns a story with no write yet.
func New() *Story { return &Story{Now: Start, stored: map[string][]byte{}} }

// Add adds any write.
func (s *Story) Add(write reviews.Write) { s.add(write.JSON()) }

func (s *Story) add(review []byte) {
	s.Steps = append(s.Steps, Step{s.Now, review})
	s.Now = s.Now.Add(time.Second)
}

// Put writes an object of any kind, such as "ConfigMap" or "Widget.example.com", in the namespace apps. fields is the
// JSON of all but its metadata, with no braces around it. The first Put of a name is a create, and so is one after
// Delete.
func (s *Story) Put(user, kind, name, fields string) { s.PutWith(user, kind, name, "", fields) }

// PutWith is Put with more members of metadata, each followed by a comma.
func (s *Story) PutWith(user, kind, name, metadata, fields string) {
	key, uid := kind+"/"+name, fmt.Sprint(len(s.Steps))
	operation, stored := "CREATE", s.stored[key]
	if stored != nil {
		operation, uid = "UPDATE", rawjson.String(rawjson.Get(stored, "metadata", "uid"))
	}
	s.stored[key] = fmt.Appendf(nil, `{"metadata":{%s"name":%q,"namespace":"apps","uid":%q},%s}`,
		metadata, name, uid, fields)
	s.addRequest(operation, user, kind, stored, s.stored[key])
}

// Delete deletes what Put wrote.
func (s *Story) Delete(kind, name string) {
	s.addRequest("DELETE", "admin", kind, s.stored[kind+"/"+name], nil)
	delete(s.stored, kind+"/"+name)
}

func (s *Story) addRequest(operation, user, kind string, stored, incoming []byte) {
	kind, group, _ := strings.Cut(kind, ".")
	s.add(fmt.Appendf(nil, `{"request":{"uid":"%d","kind":{"group":%q,"kind":%q},"operation":%q,`+
		`"userInfo":{"username":%q},"oldObject":%s,"object":%s}}`,
		len(s.Steps), group, kind, operation, user, cmp.Or(string(stored), "null"), cmp.Or(string(incoming), "null")))
}

// Create gives the object a new UID, and creates it.
func (s *Story) Create(user string, object client.Object) {
	object.SetUID(types.UID(fmt.Sprint("uid-", len(s.Steps))))
	s.Add(reviews.Write{Kind: kind(object), User: user, Incoming: fixture.JSON(object)})
}

// Update writes what change does to the object.
func (s *Story) Update(user string, object client.Object, change func()) {
	s.write("", user, object, change)
}

// Status writes what change does to the object's status.
func (s *Story) Status(user string, object client.Object, change func()) {
	s.write("status", user, object, change)
}

func (s *Story) write(subresource, user string, object client.Object, change func()) {
	stored := fixture.JSON(object)
	change()
	s.Add(reviews.Write{
		Kind: kind(object), Subresource: subresource, User: user, Stored: stored, Incoming: fixture.JSON(object),
	})
}

func kind(object client.Object) string { return object.GetObjectKind().GroupVersionKind().Kind }

// Deployed returns a Bundle in fleet-default that is ready on so many clusters, c0 and on.
func Deployed(name string, size, clusters int) (*fixture.Bundle, []*fixture.BundleDeployment) {
	bundle := reviews.Bundle(name, size)
	deployments := make([]*fixture.BundleDeployment, clusters)
	for i := range deployments {
		deployments[i] = fixture.NewBundleDeployment(bundle, fmt.Sprint("cluster-c", i), fmt.Sprint("c", i)).Report(nil,
			nil)
		deployments[i].UID = types.UID(fmt.Sprint("uid-of-", name, i))
	}
	return bundle.Summarize(deployments...), deployments
}

// Report has one deployment's agent write its status, and the controller copy it into the Bundle.
func (s *Story) Report(bundle *fixture.Bundle, all []*fixture.BundleDeployment, i int, change func()) {
	s.Status(fixture.AgentUser(all[i].Namespace), all[i], change)
	s.Status(fixture.ControllerUser, bundle, func() { bundle.Summarize(all...) })
}

// SampleLoop adds so many turns of the sample loop on one cluster.
func (s *Story) SampleLoop(bundle *fixture.Bundle, all []*fixture.BundleDeployment, i, turns int) {
	random := rand.New(rand.NewPCG(1, uint64(len(s.Steps))))
	for range turns {
		s.Report(bundle, all, i, func() { all[i].Report(fixture.Sample(random, fixture.Drift(25)), nil) })
	}
}

// Rollout has a Bundle count its ready clusters up, one at a time.
func (s *Story) Rollout(bundle *fixture.Bundle, clusters int) {
	for ready := range clusters {
		s.Status(fixture.ControllerUser, bundle, func() { bundle.Progress(ready, clusters) })
	}
}

// Trace returns the story in the form that replay reads.
func (s *Story) Trace() []byte {
	var trace bytes.Buffer
	for _, step := range s.Steps {
		fmt.Fprintf(&trace, `{"time":%q,"review":%s}`+"\n", step.Time.Format(time.RFC3339Nano), step.Review)
	}
	return trace.Bytes()
}

// Replay returns all that a guard with the given config makes of the story.
func (s *Story) Replay(t testing.TB, configText string, query churn.Query) (churn.Stats, coverage.Coverage) {
	t.Helper()
	settings, err := config.Parse([]byte(configText), nil)
	if err != nil {
		t.Fatal(err)
	}
	trace := tracefile.Trace{Name: input.Stdin, Stdin: bytes.NewReader(s.Trace()), Config: settings}
	answer, err := trace.Ask(t.Context(), source.Question{Query: query})
	if err != nil {
		t.Fatal(err)
	}
	return answer.Churn, answer.Coverage
}
