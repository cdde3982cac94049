package check

import (
	"github.com/bundleguard/bundleguard/internal/admission"
	"github.com/bundleguard/bundleguard/internal/rawjson"
)

// The parts of Fleet's objects that no file of the repo shows, in bytes, as Fleet v0.16.1 stores them.
const (
	// bundleStatusBytes are a Bundle's status and managedFields.
	bundleStatusBytes = 3000
	// A BundleDeployment is deploymentBytes without options and status. Its status and managedFields add the rest, with
	// an entry for each object that it deploys.
	deploymentBytes       = 2400
	deploymentStatusBytes = 700
	deployedObjectBytes   = 120
	clusterBytes          = 2500
	// A GitRepo's status has an entry for each object of all its Bundles, which lists every cluster by namespace and
	// name. Each cluster also has an entry of counts.
	gitRepoBytes       = 3000
	listedObjectBytes  = 190
	clusterCountsBytes = 130
	// clusterNameBytes is for a name such as edge-1, with its quotes and punctuation.
	clusterNameBytes = 10
)

// footprint is the size of each object that stands for one Bundle in etcd.
type footprint struct {
	bundle, content, deployment int64
	// objects is how many it deploys.
	objects int
}

func footprintOf(d *admission.Decision, all files) footprint {
	spec := d.Request.Incoming.Field("spec")
	// A BundleDeployment holds the Bundle's options twice, as deployed and as staged.
	optionBytes := 0
	for key, value := range rawjson.All(spec) {
		if name := string(key); name != "resources" && name != "targets" && name != "targetRestrictions" {
			optionBytes += len(key) + len(value)
		}
	}
	objects := all.objects()
	return footprint{
		bundle: d.Bytes + bundleStatusBytes, content: packedSize(rawjson.Get(spec, "resources")), objects: objects,
		deployment: int64(deploymentBytes + deploymentStatusBytes + 2*optionBytes + objects*deployedObjectBytes),
	}
}

func gitRepoSize(namespace string, objects, clusters int) int64 {
	cluster := int64(len(namespace) + clusterNameBytes)
	perObject := listedObjectBytes + int64(clusters)*cluster
	return gitRepoBytes + int64(objects)*perObject + int64(clusters)*(cluster+clusterCountsBytes)
}
