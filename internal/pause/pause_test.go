package pause

import (
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

var end = time.Date(2030, 1, 31, 15, 4, 0, 0, time.UTC)

func until(text string) *corev1.ConfigMap {
	return &corev1.ConfigMap{Data: map[string]string{"until": text}}
}

func TestEndIsReadAsPeopleWriteIt(t *testing.T) {
	for text, want := range map[string]time.Time{
		"2030-01-31T15:04:00Z":           end,
		"2030-01-31T16:04:00+01:00":      end,
		"2030-01-31 15:04:00+00:00":      end,
		"\ufeff2030-01-31t15:04:00z\r\n": end,
		" Forever\n":                     {},
	} {
		if got, err := Read(until(text)); err != nil || !got.Until.Equal(want) {
			t.Errorf("%q gives %v, %v; want %v", text, got.Until, err, want)
		}
	}
}

func TestUnreadableEndMeansNoEndAndSaysSo(t *testing.T) {
	for _, configMap := range []*corev1.ConfigMap{
		{}, until("30m"), until("2030-01-31T15:04:00"), until("\x1b[2J" + strings.Repeat("x", 1000)),
	} {
		got, err := Read(configMap)
		if !got.ActiveAt(end.AddDate(10, 0, 0)) || err == nil {
			t.Fatalf("%q gives %+v, %v", configMap.Data, got, err)
		}
		if text := err.Error(); !strings.HasSuffix(text, "the pause has no end") || len(text) > 200 ||
			strings.Contains(text, "\x1b") {
			t.Errorf("the error is %q", text)
		}
	}
}

func TestSwitchFollowsTheClockAndTheConfigMap(t *testing.T) {
	now := end.Add(-time.Second)
	s := &Switch{now: func() time.Time { return now }, log: zap.NewNop()}
	check := func(when string, wantPaused bool, wantUntil time.Time) {
		t.Helper()
		if paused, until := s.State(); paused != wantPaused || !until.Equal(wantUntil) {
			t.Errorf("%s: paused %v until %v", when, paused, until)
		}
	}
	check("at first", false, time.Time{})
	s.changed(until(end.Format(time.RFC3339)), true)
	check("before the end", true, end)
	now = end
	check("at the end", false, time.Time{})
	s.changed(until("forever"), true)
	check("with no end", true, time.Time{})
	s.changed(nil, false)
	check("after the deletion", false, time.Time{})
}

func written(configMap *corev1.ConfigMap, manager string, at time.Time) *corev1.ConfigMap {
	configMap.ManagedFields = append(configMap.ManagedFields,
		metav1.ManagedFieldsEntry{Manager: manager, Time: new(metav1.NewTime(at))})
	return configMap
}

func TestAPauseFromAnEarlierInstallIsIgnoredUntilItIsWrittenAgain(t *testing.T) {
	s := &Switch{installed: end, now: func() time.Time { return end }, log: zap.NewNop()}
	configMap := written(until("forever"), "bundleguard", end.Add(-time.Second))
	configMap.Data[byKey] = "ops"
	for _, manager := range []string{"", resumeManager} {
		if manager != "" {
			written(configMap, manager, end)
		}
		s.changed(configMap, true)
		if s.Last() != nil {
			t.Errorf("after %q it holds: %+v", manager, s.Last())
		}
	}
	s.changed(written(configMap, "kubectl-edit", end), true)
	if paused, _ := s.State(); !paused || s.Last().By != "kubectl-edit" {
		t.Errorf("after an edit: %+v", s.Last())
	}
}
