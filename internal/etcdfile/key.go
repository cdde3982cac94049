package etcdfile

import (
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
)

// Key names an object as the API does.
type Key struct {
	// Path is etcd's key. For a key outside the API server's prefix, no other field is set. Never print such a path:
	// k3s puts a hash of its token in one.
	Path string
	// Group is empty for the core group, and Namespace for an object of the whole cluster.
	Group, Resource, Namespace, Name string
}

// GroupResource returns the key's resource. It is empty for a key that the API server did not write.
func (k Key) GroupResource() schema.GroupResource {
	return schema.GroupResource{Group: k.Group, Resource: k.Resource}
}

// parseKey splits /registry/[GROUP/]RESOURCE/[NAMESPACE/]NAME. A key leaves out a built-in group. Any other group has a
// dot in its name, which tells it from a resource.
func parseKey(path string) Key {
	rest, ours := strings.CutPrefix(path, "/registry/")
	folder, rest, nested := strings.Cut(rest, "/")
	if !ours || !nested {
		return Key{Path: path}
	}
	key := Key{Path: path, Resource: folder}
	if strings.Contains(folder, ".") {
		key.Group = folder
		key.Resource, rest, _ = strings.Cut(rest, "/")
	} else {
		if folder == "services" {
			folder, rest, _ = strings.Cut(rest, "/")
		}
		if resource, found := builtIn()[folder]; found {
			key.Group, key.Resource = resource.Group, resource.Resource
		}
	}
	key.Namespace, key.Name, nested = strings.Cut(rest, "/")
	if !nested {
		key.Namespace, key.Name = "", rest
	}
	return key
}

// builtIn maps a folder to its built-in resource.
var builtIn = sync.OnceValue(func() map[string]schema.GroupResource {
	// These are Kubernetes' SpecialDefaultResourcePrefixes. Services and Endpoints are one folder down.
	resources := map[string]schema.GroupResource{
		"controllers": {Resource: "replicationcontrollers"},
		"minions":     {Resource: "nodes"},
		"specs":       {Resource: "services"},
		"ingress":     {Group: "networking.k8s.io", Resource: "ingresses"},
	}
	for kind := range scheme.Scheme.AllKnownTypes() {
		// The objects of these two groups are stored under another group.
		if kind.Group != "extensions" && kind.Group != "events.k8s.io" {
			resource, _ := meta.UnsafeGuessKindToResource(kind)
			resources[resource.Resource] = resource.GroupResource()
		}
	}
	return resources
})
