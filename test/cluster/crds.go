package cluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/bundleguard/bundleguard/test/fixture"
)

type crd = apiextensionsv1.CustomResourceDefinition

// InstallCRDs installs Fleet's kinds and waits until they are served: Fleet's own CRDs if FLEET_CRDS names a file of
// them, and otherwise small ones that keep any spec and status exactly as sent.
func (c *Cluster) InstallCRDs(ctx context.Context) error {
	crds := smallCRDs()
	if path := os.Getenv("FLEET_CRDS"); path != "" {
		var err error
		crds, err = readCRDs(path)
		if err != nil {
			return fmt.Errorf("FLEET_CRDS: %w", err)
		}
	}
	return c.install(ctx, crds...)
}

// Custom is a kind of custom resource that keeps any fields exactly as sent.
type Custom struct {
	Group, Kind                      string
	ClusterScoped, StatusSubresource bool
}

// Resource returns the kind's plural.
func (k Custom) Resource() string { return strings.ToLower(k.Kind) + "s" }

// Define installs a kind, and waits until it is served.
func (c *Cluster) Define(ctx context.Context, kind Custom) error { return c.install(ctx, kind.crd()) }

func (c *Cluster) install(ctx context.Context, crds ...*crd) error {
	for _, def := range crds {
		if err := client.IgnoreAlreadyExists(c.Client.Create(ctx, def)); err != nil {
			return fmt.Errorf("creating the CRD %s: %w", def.Name, err)
		}
	}
	for _, def := range crds {
		list := &unstructured.UnstructuredList{}
		list.SetGroupVersionKind(
			schema.GroupVersionKind{
				Group:   def.Spec.Group,
				Version: def.Spec.Versions[0].Name,
				Kind:    def.Spec.Names.Kind + "List",
			},
		)
		err := Poll(ctx, startTimeout, func(ctx context.Context) error { return c.Client.List(ctx, list) })
		if err != nil {
			return fmt.Errorf("waiting for the CRD %s: %w", def.Name, err)
		}
	}
	return nil
}

func smallCRDs() []*crd {
	var crds []*crd
	for _, kind := range []string{
		"Bundle", "BundleDeployment", "GitRepo", "Cluster", "ClusterGroup", "HelmOp", "Content",
	} {
		crds = append(crds,
			Custom{Group: fixture.Group, Kind: kind, ClusterScoped: kind == "Content", StatusSubresource: true}.crd())
	}
	return crds
}

func (k Custom) crd() *crd {
	open := apiextensionsv1.JSONSchemaProps{Type: "object", XPreserveUnknownFields: new(true)}
	root := open
	root.Properties = map[string]apiextensionsv1.JSONSchemaProps{"spec": open, "status": open}
	version := apiextensionsv1.CustomResourceDefinitionVersion{
		Name: fixture.Version, Served: true, Storage: true,
		Schema: &apiextensionsv1.CustomResourceValidation{OpenAPIV3Schema: &root},
	}
	if k.StatusSubresource {
		version.Subresources = &apiextensionsv1.CustomResourceSubresources{
			Status: &apiextensionsv1.CustomResourceSubresourceStatus{},
		}
	}
	scope := apiextensionsv1.NamespaceScoped
	if k.ClusterScoped {
		scope = apiextensionsv1.ClusterScoped
	}
	return &crd{
		ObjectMeta: metav1.ObjectMeta{Name: k.Resource() + "." + k.Group},
		Spec: apiextensionsv1.CustomResourceDefinitionSpec{
			Group: k.Group, Names: apiextensionsv1.CustomResourceDefinitionNames{Kind: k.Kind, Plural: k.Resource()},
			Scope: scope, Versions: []apiextensionsv1.CustomResourceDefinitionVersion{version},
		},
	}
}

func readCRDs(path string) ([]*crd, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	var crds []*crd
	for decoder := yaml.NewYAMLOrJSONDecoder(file, 4096); ; {
		def := &crd{}
		if err := decoder.Decode(def); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		if def.Kind == "CustomResourceDefinition" {
			crds = append(crds, def)
		}
	}
	if len(crds) == 0 {
		return nil, fmt.Errorf("%s holds no CustomResourceDefinition", path)
	}
	return crds, nil
}
