package certs

import (
	"context"
	"encoding/json"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/bundleguard/bundleguard/internal/kube"
)

// hook is one entry of a webhook configuration, cut down to what a strategic merge patch of its caBundle holds.
type hook struct {
	Name         string `json:"name"`
	ClientConfig struct {
		CABundle []byte `json:"caBundle"`
	} `json:"clientConfig"`
}

// hookList is a webhook configuration, cut down to a patch of its caBundles. The resourceVersion makes the patch fail
// if the configuration has changed since it was read.
type hookList struct {
	Metadata struct {
		ResourceVersion string `json:"resourceVersion"`
	} `json:"metadata"`
	Webhooks []hook `json:"webhooks"`
	// elsewhere counts the hooks that call anything but this guard's Service.
	elsewhere int
}

// add appends a hook if it calls this guard's Service. The guard must not change the caBundle of any other hook.
func (l *hookList) add(name string, client admissionv1.WebhookClientConfig, namespace string) {
	if client.Service == nil || client.Service.Name != kube.GuardName || client.Service.Namespace != namespace {
		l.elsewhere++
		return
	}
	h := hook{Name: name}
	h.ClientConfig.CABundle = client.CABundle
	l.Webhooks = append(l.Webhooks, h)
}

// configuration hides the difference between the mutating and the validating kind.
type configuration struct {
	kind     string
	follower follower
	// read gives no hooks for a configuration that does not exist. Helm owns it, so the guard never makes one.
	read  func() hookList
	patch func(context.Context, []byte) error
}

type follower interface {
	Start(context.Context) error
	Synced() bool
}

func (c configuration) write(ctx context.Context, hooks hookList) error {
	patch, err := json.Marshal(hooks)
	if err != nil {
		return err
	}
	return c.patch(ctx, patch)
}

// configurations is the client of one of the two kinds.
type configurations[T, L runtime.Object] interface {
	kube.ListWatcher[L]
	Patch(context.Context, string, types.PatchType, []byte, metav1.PatchOptions, ...string) (T, error)
}

// follow returns the guard's webhook configuration of one kind, kept current by a watch. addHooks must add each hook of
// the stored object to the list.
func follow[T interface {
	runtime.Object
	metav1.Object
}, L runtime.Object](
	kind string, client configurations[T, L], example T, changed func(), addHooks func(T, *hookList),
) configuration {
	stored := kube.Follow(client, kube.GuardName, example, func(T, bool) { changed() })
	return configuration{
		kind: kind, follower: stored,
		read: func() (hooks hookList) {
			if object, found := stored.Get(); found {
				hooks.Metadata.ResourceVersion = object.GetResourceVersion()
				addHooks(object, &hooks)
			}
			return hooks
		},
		patch: func(ctx context.Context, body []byte) error {
			_, err := client.Patch(ctx, kube.GuardName, types.StrategicMergePatchType, body,
				metav1.PatchOptions{FieldManager: kube.GuardName})
			return err
		},
	}
}
