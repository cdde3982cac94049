package usage

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"strconv"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/bundleguard/bundleguard/internal/rawjson"
)

const (
	// A page aims at pageBytes. The first is small, since the objects may turn out to take 1.5 MiB each.
	pageBytes              = 8 << 20
	firstPage, largestPage = 20, 500
	pageTimeout            = 90 * time.Second
)

var errReadLimit = errors.New("the read limit is reached")

// page is one answer to a list.
type page struct {
	items []item
	next  metav1.ListInterface
}

// list pages through a resource. With an error, left is the number of objects that the API server said would follow, if
// it did.
func (s *survey) list(ctx context.Context, resource listable) (listed Totals, left int64, err error) {
	for size, token := int64(firstPage), ""; listed.Bytes < s.ReadLimit; {
		page, err := s.fetch(ctx, resource, size, token)
		if err != nil {
			return listed, left, err
		}
		var taken Totals
		for _, i := range page.items {
			i.resource = resource.GroupResource()
			s.tally.add(i)
			taken.add(Totals{Objects: 1, Bytes: i.bytes})
		}
		listed.add(taken)
		s.progress.Listed.add(taken)
		s.Progress(s.progress)
		if token, left = page.next.GetContinue(), 0; token == "" {
			return listed, 0, nil
		}
		if remaining := page.next.GetRemainingItemCount(); remaining != nil {
			left = *remaining
		}
		size = min(max(1, pageBytes*taken.Objects/max(1, taken.Bytes)), largestPage, 5*size)
	}
	return listed, left, errReadLimit
}

// fetch asks for objects in the encoding that etcd holds them in, so that their sizes are those in etcd.
func (s *survey) fetch(ctx context.Context, resource listable, size int64, token string) (page, error) {
	ctx, cancel := context.WithTimeout(ctx, pageTimeout)
	defer cancel()
	root, accept := "/apis/"+resource.Group, runtime.ContentTypeJSON
	if resource.Group == "" {
		root = "/api"
	}
	if scheme.Scheme.Recognizes(resource.GroupVersion().WithKind(resource.kind + "List")) {
		accept = runtime.ContentTypeProtobuf + "," + accept
	}
	request := s.Cluster.Core.RESTClient().Get().AbsPath(root, resource.Version).
		NamespaceIfScoped(s.Namespace, s.Namespace != "").Resource(resource.Resource).
		SetHeader("Accept", accept).Param("limit", strconv.FormatInt(size, 10))
	if token != "" {
		request.Param("continue", token)
	}
	result := request.Do(ctx)
	if err := result.Error(); err != nil {
		return page{}, err
	}
	body, _ := result.Raw()
	if bytes.HasPrefix(body, []byte("{")) {
		return jsonPage(body, resource)
	}
	return protobufPage(body, resource)
}

func jsonPage(body []byte, resource listable) (page, error) {
	var list struct {
		Metadata metav1.ListMeta
		Items    []json.RawMessage
	}
	err := json.Unmarshal(body, &list)
	found := page{next: &list.Metadata}
	for _, document := range list.Items {
		// etcd holds no resourceVersion, and a newline at the end.
		metadata := rawjson.Get(document, "metadata")
		size := len(document) - len(`"resourceVersion":"",`) - len(text(metadata, "resourceVersion")) + 1
		// The items of some lists, such as that of CRDs, come without their type.
		if bytes.HasPrefix(document, []byte(`{"metadata"`)) {
			size += len(`"kind":"","apiVersion":"",` + resource.kind + resource.GroupVersion().String())
		}
		found.items = append(found.items, item{
			place: place{namespace: text(metadata, "namespace")}, name: text(metadata, "name"),
			lifecycle: lifecycleIn(metadata),
			bytes:     int64(size), json: func() []byte { return document },
		})
	}
	return found, err
}

func protobufPage(body []byte, resource listable) (found page, err error) {
	list, _, err := scheme.Codecs.UniversalDeserializer().Decode(body, nil, nil)
	if err != nil {
		return found, err
	}
	if found.next, err = meta.ListAccessor(list); err != nil {
		return found, err
	}
	// etcd holds each object as one field of an envelope that gives its type, and with no resourceVersion.
	envelope := len(
		"k8s\x00",
	) + (&runtime.Unknown{TypeMeta: runtime.TypeMeta{APIVersion: resource.GroupVersion().String(), Kind: resource.kind}}).Size()
	err = meta.EachListItem(list, func(listed runtime.Object) error {
		object, ok := listed.(interface {
			metav1.Object
			Size() int
		})
		if !ok {
			return errors.New("the answer is not a list of objects")
		}
		object.SetResourceVersion("")
		found.items = append(found.items, item{
			place: place{namespace: object.GetNamespace()}, name: object.GetName(), lifecycle: lifecycleOf(object),
			bytes: int64(envelope + 1 + protowire.SizeBytes(object.Size())), json: func() []byte { return nil },
		})
		return nil
	})
	return found, err
}
