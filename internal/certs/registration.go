package certs

import (
	"context"

	"golang.org/x/sync/errgroup"
	admissionv1 "k8s.io/api/admissionregistration/v1"

	"github.com/bundleguard/bundleguard/internal/kube"
)

// Registration follows the two webhook configurations, for their caBundle and to tell whether the API server would call
// this guard. No metric of the API server shows a missing configuration, since no call fails. The zero Registration
// follows nothing.
type Registration struct {
	byHook  map[string]configuration
	changed chan struct{}
}

// NewRegistration sends nothing until Start.
func NewRegistration(cluster *kube.Cluster) Registration {
	r, api, namespace := Registration{changed: make(chan struct{}, 1)}, cluster.Admission, cluster.GuardNamespace
	type mutating = admissionv1.MutatingWebhookConfiguration
	type validating = admissionv1.ValidatingWebhookConfiguration
	r.byHook = map[string]configuration{
		"mutate": follow("MutatingWebhookConfiguration", api.MutatingWebhookConfigurations(), &mutating{},
			r.noteChange, func(c *mutating, to *hookList) {
				for _, hook := range c.Webhooks {
					to.add(hook.Name, hook.ClientConfig, namespace)
				}
			}),
		"validate": follow("ValidatingWebhookConfiguration", api.ValidatingWebhookConfigurations(), &validating{},
			r.noteChange, func(c *validating, to *hookList) {
				for _, hook := range c.Webhooks {
					to.add(hook.Name, hook.ClientConfig, namespace)
				}
			}),
	}
	return r
}

func (r Registration) noteChange() {
	select {
	case r.changed <- struct{}{}:
	default:
	}
}

// Start follows the webhook configurations until ctx ends.
func (r Registration) Start(ctx context.Context) error {
	var group errgroup.Group
	for _, c := range r.byHook {
		group.Go(func() error { return c.follower.Start(ctx) })
	}
	return group.Wait()
}

// Registered says, by hook, whether its configuration exists and all of its entries name this guard's Service. A hook
// is left out until its configuration has been read.
func (r Registration) Registered() map[string]bool {
	registered := map[string]bool{}
	for hook, c := range r.byHook {
		if hooks := c.read(); c.follower.Synced() {
			registered[hook] = len(hooks.Webhooks) > 0 && hooks.elsewhere == 0
		}
	}
	return registered
}
