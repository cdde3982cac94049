package fleet

import (
	"cmp"

	"github.com/bundleguard/bundleguard/dedupe"
	"github.com/bundleguard/bundleguard/internal/rawjson"
)

// Object says which object was written, and what it belongs to as far as its labels tell.
type Object struct {
	// Kind is spelled by Kind.String, so it is Bundle only for Fleet's.
	Kind, Namespace, Name, UID string

	// Workspace is the namespace of the object's Bundle, GitRepo and HelmOp.
	Workspace string
	// GitRepo, HelmOp, Bundle and Cluster read namespace/name, or are empty. Only a BundleDeployment has the last two.
	GitRepo, HelmOp, Bundle, Cluster string
	// Commit is the Git commit that the object was made from, or empty.
	Commit string
}

// Identify reads an object's name and links from its metadata.
func (k *Kind) Identify(doc *dedupe.Document) Object {
	object := Object{
		Kind:      k.String(),
		Namespace: rawjson.Name(doc.Metadata("namespace")),
		Name:      cmp.Or(rawjson.Name(doc.Metadata("name")), rawjson.Name(doc.Metadata("generateName"))),
		UID:       rawjson.Name(doc.Metadata("uid")),
	}
	label := func(key string) string {
		if key == "" {
			return ""
		}
		return rawjson.Name(rawjson.Get(doc.Metadata("labels"), key))
	}
	link := func(namespace, key string) string {
		if name := label(key); name != "" {
			return qualified(namespace, name)
		}
		return ""
	}
	object.Workspace = cmp.Or(label(k.Links.Workspace), object.Namespace)
	object.GitRepo = link(object.Workspace, k.Links.GitRepo)
	object.HelmOp = link(object.Workspace, k.Links.HelmOp)
	object.Bundle = link(object.Workspace, k.Links.Bundle)
	object.Cluster = link(label(k.Links.ClusterNamespace), k.Links.Cluster)
	object.Commit = label(CommitLabel)
	return object
}

// Source returns the GitRepo or HelmOp that the object is or belongs to, by its kind and its namespace/name, or
// nothing.
func (o Object) Source() (kind, name string) {
	switch {
	case o.Kind == GitRepo, o.Kind == HelmOp:
		return o.Kind, qualified(o.Namespace, o.Name)
	case o.GitRepo != "":
		return GitRepo, o.GitRepo
	case o.HelmOp != "":
		return HelmOp, o.HelmOp
	}
	return "", ""
}

// AsGitRepo returns a GitRepo's own namespace/name, and nothing for another kind.
func (o Object) AsGitRepo() string {
	if o.Kind != GitRepo {
		return ""
	}
	return qualified(o.Namespace, o.Name)
}

// AppliedFrom returns the GitRepo whose job writes the object, as namespace/name, or nothing. A BundleDeployment names
// a GitRepo too, but is made from its Bundle.
func (o Object) AppliedFrom() string {
	if o.Kind != Bundle {
		return ""
	}
	return o.GitRepo
}

// String reads "Bundle fleet-default/shop".
func (o Object) String() string {
	return o.Kind + " " + qualified(o.Namespace, o.Name)
}

func qualified(namespace, name string) string {
	if namespace == "" {
		return name
	}
	return namespace + "/" + name
}

// IsBeingDeleted reports whether only finalizers still hold a stored object.
func IsBeingDeleted(stored *dedupe.Document) bool {
	return !rawjson.IsAbsent(stored.Metadata("deletionTimestamp"))
}
