package faults

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admission/v1"

	"github.com/bundleguard/bundleguard/test/cluster"
	"github.com/bundleguard/bundleguard/test/fixture"
	"github.com/bundleguard/bundleguard/test/reviews"
)

const reviewStart = `{"request":{"uid":"` + reviews.UID + `","object":{"a":`

// direct returns a client for calling a guard without the API server.
func direct(t *testing.T) *http.Client {
	c := &http.Client{
		Timeout:   waitLimit,
		Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: shared.CA.Pool()}},
	}
	t.Cleanup(c.CloseIdleConnections)
	return c
}

func post(t *testing.T, c *http.Client, url string, body []byte) *admissionv1.AdmissionResponse {
	t.Helper()
	response, err := c.Post(url, "application/json", bytes.NewReader(body))
	require.NoError(t, err)
	defer response.Body.Close()
	return decodeAnswer(t, response.Body)
}

func decodeAnswer(t *testing.T, body io.Reader) *admissionv1.AdmissionResponse {
	t.Helper()
	var answer admissionv1.AdmissionReview
	require.NoError(t, json.NewDecoder(body).Decode(&answer))
	return answer.Response
}

// upload is a call to /validate whose body is sent by hand.
type upload struct {
	*tls.Conn
	t *testing.T
}

func startUpload(t *testing.T, guard *cluster.Guard, length int, start string, headers ...string) upload {
	t.Helper()
	conn, err := tls.Dial("tcp", guard.Addr, &tls.Config{RootCAs: shared.CA.Pool()})
	require.NoError(t, err)
	t.Cleanup(func() { conn.Close() })
	require.NoError(t, conn.SetDeadline(time.Now().Add(waitLimit)))
	_, err = fmt.Fprintf(conn, "POST /validate HTTP/1.1\r\nHost: guard\r\nContent-Length: %d\r\n%s\r\n%s", length,
		strings.Join(headers, ""), start)
	require.NoError(t, err)
	return upload{conn, t}
}

func (u upload) answer() *admissionv1.AdmissionResponse {
	u.t.Helper()
	response, err := http.ReadResponse(bufio.NewReader(u), nil)
	require.NoError(u.t, err)
	defer response.Body.Close()
	return decodeAnswer(u.t, response.Body)
}

func TestBadBodiesAreAllowedAndCountedInMidStorm(t *testing.T) {
	t.Parallel()
	eachAction(t, func(t *testing.T, a action) {
		guard, namespace := a.guarded(t, cluster.GuardOptions{})
		s := a.startStorm(t, namespace, "app")
		s.awaitHeldBack()

		padded, nested := reviewStart+strings.Repeat(" ", 2000), reviewStart+strings.Repeat("[", 4<<20)
		for _, c := range []struct {
			name, body  string
			length      int
			hangUp      bool
			reason, uid string
		}{
			// Neither of the first two is ever sent whole, so an answer shows that the guard did not wait for it.
			{name: "huge", body: padded, length: 1 << 40, reason: "too_large", uid: reviews.UID},
			{name: "slow", body: padded, length: 1 << 20, reason: "unreadable", uid: reviews.UID},
			{name: "cut short", body: padded, length: 1 << 20, hangUp: true, reason: "unreadable", uid: reviews.UID},
			{name: "deeply nested", body: nested, length: len(nested), reason: "unreadable", uid: reviews.UID},
			{name: "not a review", body: "<html>", length: 6, reason: "unreadable"},
			{name: "empty", reason: "unreadable"},
		} {
			before := guard.Sum(t, "bundleguard_errors_total", "reason="+c.reason)
			u := startUpload(t, guard, c.length, c.body)
			if c.hangUp {
				require.NoError(t, u.CloseWrite())
			}
			if answer := u.answer(); !answer.Allowed || string(answer.UID) != c.uid {
				t.Errorf("%s: got %+v", c.name, answer)
			}
			if guard.Sum(t, "bundleguard_errors_total", "reason="+c.reason) <= before {
				t.Errorf("%s was not counted as %s", c.name, c.reason)
			}
		}
		s.awaitHeldBack()
		s.finish()
	})
}

func TestOverloadIsShedByAllowingInMidStorm(t *testing.T) {
	t.Parallel()
	eachAction(t, func(t *testing.T, a action) {
		guard, namespace := a.guarded(t, cluster.GuardOptions{})
		s := a.startStorm(t, namespace, "app")
		s.awaitHeldBack()

		// Two stalled bodies take all of the memory for reviews, until the guard gives up on them.
		cluster.Eventually(t, waitLimit, func() error {
			var stalled []upload
			for range 2 {
				stalled = append(stalled, startUpload(t, guard, 6<<20, reviewStart))
			}
			for _, u := range stalled {
				u.answer()
			}
			if shed := guard.Sum(t, "bundleguard_errors_total", "reason=overload"); shed < 4 {
				return fmt.Errorf("%v reviews were shed", shed)
			}
			return nil
		})
		s.awaitHeldBack()
		s.finish()
		if count := failedOpen(t, guard); count > 0 {
			t.Errorf("%d calls got no answer in time, or one without their UID", count)
		}
	})
}

func TestAReviewUnderWayIsFinishedAfterSIGTERM(t *testing.T) {
	t.Parallel()
	guard, _ := deferring.guarded(t, cluster.GuardOptions{Flags: []string{"--size-limit=1Ki"}})
	review := reviews.Write{Incoming: fixture.JSON(reviews.Bundle("large", 5000))}.JSON()

	// The guard says 100 Continue once its handler is reading.
	u := startUpload(t, guard, len(review), "", "Expect: 100-continue\r\n")
	_, err := io.ReadFull(u, make([]byte, len("HTTP/1.1 100 Continue\r\n\r\n")))
	require.NoError(t, err)
	require.NoError(t, guard.Signal(syscall.SIGTERM))
	cluster.Eventually(t, waitLimit, func() error {
		if !strings.Contains(guard.Log(), "Shutting down webhook server") {
			return errors.New("the guard is not shutting down")
		}
		return nil
	})
	_, err = u.Write(review)
	require.NoError(t, err)
	if answer := u.answer(); answer.Allowed {
		t.Errorf("the review was not judged: %+v", answer)
	}
	require.NoError(t, guard.Wait())
}

func TestTheShutdownDelayFailsReadinessAndGoesOnJudging(t *testing.T) {
	t.Parallel()
	eachAction(t, func(t *testing.T, a action) {
		guard, namespace := a.guarded(t, cluster.GuardOptions{Flags: []string{"--shutdown-delay=10m"}})
		defer a.leaveBehind(t, guard, namespace).finish()
		s := a.startStorm(t, namespace, "app")
		require.NoError(t, guard.Signal(syscall.SIGTERM))
		cluster.Eventually(t, waitLimit, func() error {
			response, err := http.Get("http://" + guard.MetricsAddr + "/readyz")
			require.NoError(t, err)
			response.Body.Close()
			if response.StatusCode == http.StatusOK {
				return errors.New("still ready")
			}
			return nil
		})
		if a == rejecting {
			s.awaitHeldBack()
		} else {
			// A guard that is leaving defers nothing more, since it could not wake it.
			s.awaitRound()
			held := s.held.Load()
			s.awaitRound()
			require.Equal(t, held, s.held.Load())
		}
		s.finish()

		response, err := direct(t).Post(guard.URL()+"/validate", "application/json", nil)
		require.NoError(t, err)
		defer response.Body.Close()
		if !response.Close {
			t.Error("the guard keeps connections open while it drains")
		}
	})
}
