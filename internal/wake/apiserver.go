package wake

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/bundleguard/bundleguard/dedupe"
	"github.com/bundleguard/bundleguard/internal/admission"
	"github.com/bundleguard/bundleguard/internal/fleet"
	"github.com/bundleguard/bundleguard/internal/kube"
	"github.com/bundleguard/bundleguard/internal/rawjson"
)

// requestTimeout leaves time for the hooks, which a wake passes through too.
const requestTimeout = 8 * time.Second

// APIServer is the real Cluster.
type APIServer struct{ *kube.Cluster }

// MayTouch implements Cluster. The answer is the same for a kind that the installed Fleet lacks.
func (s *APIServer) MayTouch(ctx context.Context, kind *fleet.Kind) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	review, err := s.Authorization.SelfSubjectAccessReviews().Create(ctx, &authorizationv1.SelfSubjectAccessReview{
		Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &authorizationv1.ResourceAttributes{
			Verb: "patch", Group: kind.Group, Resource: kind.Resource, Subresource: "status",
		}},
	}, metav1.CreateOptions{})
	if err == nil && !review.Status.Allowed {
		err = fmt.Errorf("the guard may not patch %s/status in all namespaces; upgrade the chart, which grants that",
			kind.Resource)
	}
	return err
}

// Touch implements Cluster. It stamps the first condition. An object that has none, because its agent has not reported
// yet, has its list of conditions turned from absent to empty or back, which Fleet also takes for a new status.
func (s *APIServer) Touch(
	ctx context.Context,
	kind *fleet.Kind,
	object Ref,
) (touched fleet.Object, bytes int, err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	// Fleet stamps whole seconds, so this always differs from what is there.
	stamp := `"` + time.Now().UTC().Format("2006-01-02T15:04:05.000000Z") + `"`
	attempts := []struct {
		patch  string
		stored func(conditions []byte) bool
	}{
		{`[{"op":"add","path":"/status/conditions/0/lastUpdateTime","value":` + stamp + `}]`, hasStamp(stamp)},
		{`[{"op":"test","path":"/status/conditions","value":[]},{"op":"remove","path":"/status/conditions"}]`,
			rawjson.IsAbsent},
		{`[{"op":"test","path":"/status/conditions","value":null},{"op":"add","path":"/status/conditions","value":[]}]`,
			rawjson.IsArray},
		{`[{"op":"test","path":"/status","value":null},{"op":"add","path":"/status","value":{"conditions":[]}}]`,
			rawjson.IsArray},
	}
	// One of these applies at any moment. But between two of them a new object may get its status, and then its first
	// condition, and each can make one round miss.
	const rounds = 3
	for _, attempt := range slices.Repeat(attempts, rounds) {
		// The waker keeps a pace of its own, which is above the client's.
		result := s.Core.RESTClient().Patch(types.JSONPatchType).Throttle(nil).
			AbsPath("/apis", kind.Group, fleet.Version).
			Namespace(object.Namespace).Resource(kind.Resource).Name(object.Name).SubResource("status").
			Param("fieldManager", admission.WakeManager).SetHeader("Accept", "application/json").
			Body([]byte(attempt.patch)).Do(ctx)
		if err = result.Error(); apierrors.IsInvalid(err) {
			continue // The patch does not apply.
		} else if err != nil {
			return touched, 0, err
		}
		answer, _ := result.Raw()
		stored, err := dedupe.Read(answer, nil)
		if err != nil {
			return touched, 0, fmt.Errorf("the API server's answer: %w", err)
		}
		if !attempt.stored(stored.Status("conditions")) {
			return touched, 0, errors.New("a webhook undid the wake, as a guard from before deferring does")
		}
		return kind.Identify(stored), len(answer), nil
	}
	return touched, 0, err
}

func hasStamp(stamp string) func([]byte) bool {
	return func(conditions []byte) bool {
		for _, condition := range rawjson.All(conditions) {
			return string(rawjson.Get(condition, "lastUpdateTime")) == stamp
		}
		return false
	}
}
