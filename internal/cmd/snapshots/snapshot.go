// Package snapshots lists RKE2's and k3s's etcd snapshots, and prints the commands that would prune them.
package snapshots

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/pager"

	"github.com/bundleguard/bundleguard/internal/kube"
)

var files = schema.GroupVersionResource{Group: "k3s.cattle.io", Version: "v1", Resource: "etcdsnapshotfiles"}

// Snapshot is one file, or one failed attempt at it.
type Snapshot struct {
	Name    string    `json:"name"`
	Node    string    `json:"node"`
	Created time.Time `json:"created,omitzero"`
	Bytes   int64     `json:"bytes"`
	// Location is a file:// or s3:// address.
	Location string `json:"location,omitempty"`
	// Failed means that there is no usable file. The error's text is left out, since S3's can quote credentials.
	Failed bool `json:"failed,omitempty"`
	// GrowthBytes is the difference from the place's previous snapshot, if that was packed in the same way.
	GrowthBytes *int64 `json:"growthBytes,omitempty"`
	// BeyondRetention means that the printed commands would delete it.
	BeyondRetention bool `json:"beyondRetention"`

	// bucket is s3://BUCKET/FOLDER, or empty for a file on a node.
	bucket string
	// distribution is "rke2" or "k3s" if the object's labels tell.
	distribution string
}

// snapshotFile is the part of an ETCDSnapshotFile that is read.
type snapshotFile struct {
	Spec struct {
		SnapshotName string `json:"snapshotName"`
		NodeName     string `json:"nodeName"`
		Location     string `json:"location"`
		S3           *struct {
			Bucket string `json:"bucket"`
			Prefix string `json:"prefix"`
		} `json:"s3"`
	} `json:"spec"`
	Status struct {
		Size         resource.Quantity `json:"size"`
		CreationTime metav1.Time       `json:"creationTime"`
		ReadyToUse   *bool             `json:"readyToUse"`
		Error        *struct{}         `json:"error"`
	} `json:"status"`
}

// List reads every ETCDSnapshotFile.
func List(ctx context.Context, cluster *kube.Cluster) ([]Snapshot, error) {
	var all []Snapshot
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return cluster.Dynamic.Resource(files).List(ctx, options)
	})
	err := pages.EachListItem(ctx, metav1.ListOptions{}, func(item runtime.Object) error {
		snapshot, err := parse(item.(*unstructured.Unstructured))
		all = append(all, snapshot)
		return err
	})
	return all, cluster.Explain(err, kube.Attempt{
		To:          "list ETCDSnapshotFiles",
		IfForbidden: "ask for the right to list etcdsnapshotfiles.k3s.cattle.io",
		IfMissing: "this cluster has no such resource; use --context to pick an RKE2 or k3s cluster with " +
			"embedded etcd",
	})
}

func parse(object *unstructured.Unstructured) (Snapshot, error) {
	var file snapshotFile
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &file); err != nil {
		return Snapshot{}, fmt.Errorf("%s is malformed: %w", object.GetName(), err)
	}
	snapshot := Snapshot{
		Name:     cmp.Or(file.Spec.SnapshotName, object.GetName()),
		Node:     file.Spec.NodeName,
		Created:  file.Status.CreationTime.UTC(),
		Bytes:    file.Status.Size.Value(),
		Location: file.Spec.Location,
		Failed:   file.Status.Error != nil || file.Status.ReadyToUse != nil && !*file.Status.ReadyToUse,
	}
	if s3 := file.Spec.S3; s3 != nil {
		snapshot.bucket = strings.TrimRight("s3://"+s3.Bucket+"/"+s3.Prefix, "/")
	}
	for _, distribution := range []string{rke2, k3s} {
		_, labelled := object.GetLabels()["etcd."+distribution+".cattle.io/snapshot-storage-node"]
		if labelled || strings.Contains(snapshot.Location, "/rancher/"+distribution+"/") {
			snapshot.distribution = distribution
		}
	}
	return snapshot, nil
}
