package certs

import (
	"context"
	"sync"

	"k8s.io/client-go/kubernetes"
)

// Registration follows the two webhook configurations, to tell whether the API server would call this guard. With none,
// no call fails, so no metric of the API server shows it.
type Registration map[string]configuration

// NewRegistration sends nothing until Run.
func NewRegistration(client kubernetes.Interface, namespace string) Registration {
	admission, ignore := client.AdmissionregistrationV1(), func() {}
	return Registration{
		"mutate":   mutatingConfiguration(admission.MutatingWebhookConfigurations(), namespace, ignore),
		"validate": validatingConfiguration(admission.ValidatingWebhookConfigurations(), namespace, ignore),
	}
}

// Run follows them until ctx ends.
func (r Registration) Run(ctx context.Context) {
	var following sync.WaitGroup
	for _, c := range r {
		following.Go(func() { c.follower.Run(ctx) })
	}
	following.Wait()
}

// Registered says, by hook, whether its configuration exists and all of its entries name this guard's Service. One that
// could not be read yet is left out.
func (r Registration) Registered() map[string]bool {
	registered := map[string]bool{}
	for hook, c := range r {
		if hooks := c.read(); c.follower.Synced() {
			registered[hook] = len(hooks.Webhooks) > 0 && hooks.elsewhere == 0
		}
	}
	return registered
}
