package usage

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"strconv"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/pager"
	"k8s.io/utils/ptr"

	"github.com/bundleguard/bundleguard/internal/rawjson"
)

const (
	// A page aims at pageBytes. The first is small, since the objects may turn out to take 1.5 MiB each.
	pageBytes              = 8 << 20
	firstPage, largestPage = 20, 500
	pageTimeout            = 90 * time.Second
)

var errReadLimit = errors.New("the read limit is reached")

// list pages through a resource. With an error, left is the number of objects that the API server said would follow, if
// it did.
func (s *survey) list(ctx context.Context, resource listable) (listed Totals, left int64, err error) {
	reader := &pageReader{Live: s.Live, resource: resource, size: firstPage}
	pages := pager.ListPager{PageFn: reader.next}
	err = pages.EachListItem(ctx, metav1.ListOptions{}, func(object runtime.Object) error {
		i, err := itemOf(object, resource)
		if err != nil {
			return err
		}
		i.resource = resource.GroupResource()
		s.counter.add(i)
		listed.add(Totals{Objects: 1, Bytes: i.bytes})
		s.progress.Listed.add(Totals{Objects: 1, Bytes: i.bytes})
		s.Progress(s.progress)
		return nil
	})
	return listed, reader.left.Load(), err
}

// pageReader reads the pages of one resource, up to the read limit. It sizes each page by the objects in the last.
type pageReader struct {
	Live
	resource listable
	// size is how many objects to ask for next, and read how many bytes have come so far.
	size, read int64
	// left is the API server's count of the objects after the last page. The pager reads on a goroutine of its own.
	left atomic.Int64
}

func (r *pageReader) next(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
	if r.read >= r.ReadLimit {
		return nil, errReadLimit
	}
	body, err := r.fetch(ctx, options.Continue)
	if err != nil {
		return nil, err
	}
	page, err := decodePage(body)
	if err != nil {
		return nil, err
	}
	list, err := meta.ListAccessor(page)
	if err != nil {
		return nil, err
	}
	r.left.Store(ptr.Deref(list.GetRemainingItemCount(), 0))
	r.read += int64(len(body))
	fitting := pageBytes * int64(meta.LenList(page)) / int64(len(body))
	r.size = min(max(1, fitting), largestPage, 5*r.size)
	return page, nil
}

// fetch asks for objects in the encoding that etcd holds them in, so that their sizes are those in etcd.
func (r *pageReader) fetch(ctx context.Context, token string) ([]byte, error) {
	resource := r.resource
	ctx, cancel := context.WithTimeout(ctx, pageTimeout)
	defer cancel()
	root, accept := "/apis/"+resource.Group, runtime.ContentTypeJSON
	if resource.Group == "" {
		root = "/api"
	}
	if scheme.Scheme.Recognizes(resource.GroupVersion().WithKind(resource.kind + "List")) {
		accept = runtime.ContentTypeProtobuf + "," + accept
	}
	request := r.Cluster.Core.RESTClient().Get().AbsPath(root, resource.Version).
		NamespaceIfScoped(r.Namespace, r.Namespace != "").Resource(resource.Resource).
		SetHeader("Accept", accept).Param("limit", strconv.FormatInt(r.size, 10))
	if token != "" {
		request.Param("continue", token)
	}
	result := request.Do(ctx)
	if err := result.Error(); err != nil {
		return nil, err
	}
	return result.Raw()
}

// decodePage leaves the objects of a JSON list as they came, each in a runtime.Unknown.
func decodePage(body []byte) (runtime.Object, error) {
	if !bytes.HasPrefix(body, []byte("{")) {
		page, _, err := scheme.Codecs.UniversalDeserializer().Decode(body, nil, nil)
		return page, err
	}
	var page metav1.List
	err := json.Unmarshal(body, &page)
	for i, raw := range page.Items {
		page.Items[i] = runtime.RawExtension{Object: &runtime.Unknown{Raw: raw.Raw}}
	}
	return &page, err
}

// protobufObject is an object of a built-in kind.
type protobufObject interface {
	metav1.Object
	Size() int
}

func itemOf(object runtime.Object, resource listable) (item, error) {
	switch object := object.(type) {
	case *runtime.Unknown:
		return jsonItem(object.Raw, resource), nil
	case protobufObject:
		return protobufItem(object, resource), nil
	}
	return item{}, errors.New("the answer is not a list of objects")
}

func jsonItem(document []byte, resource listable) item {
	// etcd holds no resourceVersion, and a newline at the end.
	metadata := rawjson.Get(document, "metadata")
	size := len(document) - len(`"resourceVersion":"",`) - len(text(metadata, "resourceVersion")) + 1
	// The items of some lists, such as that of CRDs, come without their type.
	if bytes.HasPrefix(document, []byte(`{"metadata"`)) {
		size += len(`"kind":"","apiVersion":"",` + resource.kind + resource.GroupVersion().String())
	}
	return item{
		place: place{namespace: text(metadata, "namespace")}, name: text(metadata, "name"),
		lifecycle: lifecycleIn(metadata), bytes: int64(size), json: func() []byte { return document },
	}
}

func protobufItem(object protobufObject, resource listable) item {
	// etcd holds each object as one field of an envelope that gives its type, and with no resourceVersion.
	object.SetResourceVersion("")
	envelope := runtime.Unknown{
		TypeMeta: runtime.TypeMeta{APIVersion: resource.GroupVersion().String(), Kind: resource.kind},
	}
	size := len("k8s\x00") + envelope.Size() + 1 + protowire.SizeBytes(object.Size())
	return item{
		place: place{namespace: object.GetNamespace()}, name: object.GetName(),
		lifecycle: lifecycleOf(object), bytes: int64(size),
		json: func() []byte {
			document, _ := json.Marshal(object) // A built-in kind always encodes.
			return document
		},
	}
}
