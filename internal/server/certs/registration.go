package certs

import (
	"context"
	"sync"

	admissionv1 "k8s.io/api/admissionregistration/v1"

	"github.com/bundleguard/bundleguard/internal/kube"
)

// Registration follows the two webhook configurations, for their caBundle and to tell whether the API server would call this
// guard. With none, no call fails, so no metric of the API server shows it. The zero Registration follows nothing.
type Registration struct {
	byHook  map[string]configuration
	changed chan struct{}
}

// NewRegistration sends nothing until Run.
func NewRegistration(cluster *kube.Cluster) Registration {
	r, api, namespace := Registration{changed: make(chan struct{}, 1)}, cluster.Admission, cluster.GuardNamespace
	r.byHook = map[string]configuration{
		"mutate":   follow(api.MutatingWebhookConfigurations(), &admissionv1.MutatingWebhookConfiguration{}, namespace, r.noteChange),
		"validate": follow(api.ValidatingWebhookConfigurations(), &admissionv1.ValidatingWebhookConfiguration{}, namespace, r.noteChange),
	}
	return r
}

func (r Registration) noteChange() {
	select {
	case r.changed <- struct{}{}:
	default:
	}
}

// Run follows them until ctx ends.
func (r Registration) Run(ctx context.Context) {
	var following sync.WaitGroup
	for _, c := range r.byHook {
		following.Go(func() { c.follower.Run(ctx) })
	}
	following.Wait()
}

// Registered says, by hook, whether its configuration exists and all of its entries name this guard's Service. One that
// could not be read yet is left out.
func (r Registration) Registered() map[string]bool {
	registered := map[string]bool{}
	for hook, c := range r.byHook {
		if hooks := c.read(); c.follower.Synced() {
			registered[hook] = len(hooks.Webhooks) > 0 && hooks.elsewhere == 0
		}
	}
	return registered
}
