package adminapi

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/bundleguard/bundleguard/internal/audit"
	"github.com/bundleguard/bundleguard/internal/churn"
	"github.com/bundleguard/bundleguard/internal/history"
)

// defaultTimeout is how long a replica may be silent, before or within its answer.
const defaultTimeout = 15 * time.Second

// Replica is one guard to ask.
type Replica struct {
	Name string

	base    string
	client  *http.Client
	timeout time.Duration
	// explain words a failure to connect.
	explain func(error) error
}

func newReplica(name, base string, dial func(ctx context.Context, network, address string) (net.Conn, error)) *Replica {
	client := &http.Client{
		Transport:     &http.Transport{DialContext: dial},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	return &Replica{Name: name, base: base, client: client, timeout: defaultTimeout}
}

// AtURL returns the guard whose admin address is on this machine's loopback.
func AtURL(address string) (*Replica, error) {
	full := address
	if !strings.Contains(full, "://") {
		full = "http://" + full
	}
	parsed, err := url.Parse(full)
	if err != nil || parsed.Scheme != "http" || !isLoopback(parsed.Host) {
		return nil, fmt.Errorf("--url %s is not an admin address on loopback, such as http://127.0.0.1:8081; "+
			"leave --url out to go through the API server", address)
	}
	replica := newReplica(parsed.Host, "http://"+parsed.Host, nil)
	replica.explain = func(err error) error {
		return fmt.Errorf("no guard answers at %s (%w): check --url against the guard's --admin-listen", replica.base,
			err)
	}
	return replica, nil
}

// CloseAll ends the replicas' connections.
func CloseAll(replicas []*Replica) {
	for _, r := range replicas {
		r.client.CloseIdleConnections()
	}
}

// Status asks for the replica's state.
func (r *Replica) Status(ctx context.Context) (status Status, err error) {
	err = r.get(ctx, statusPath, nil, func(answer *json.Decoder) error { return answer.Decode(&status) })
	return status, err
}

// Behind asks which objects are behind.
func (r *Replica) Behind(ctx context.Context) (behind Behind, err error) {
	err = r.get(ctx, behindPath, nil, func(answer *json.Decoder) error { return answer.Decode(&behind) })
	return behind, err
}

// Churn asks for the replica's ranking.
func (r *Replica) Churn(ctx context.Context, query churn.Query) (stats churn.Stats, err error) {
	decode := func(answer *json.Decoder) error { return answer.Decode(&stats) }
	err = r.get(ctx, churnPath, encodeQuery(query), decode)
	return stats, err
}

// History asks for all that the replica knows of the history.
func (r *Replica) History(ctx context.Context) (view history.View, err error) {
	err = r.get(ctx, historyPath, nil, func(answer *json.Decoder) error { return answer.Decode(&view) })
	return view, err
}

// AuditPage is one replica's answer to an AuditQuery.
type AuditPage struct {
	Records []audit.Record
	AuditEnd
}

// Audit asks for the replica's records.
func (r *Replica) Audit(ctx context.Context, query AuditQuery) (page AuditPage, err error) {
	err = r.get(ctx, auditPath, encodeAuditQuery(query), func(answer *json.Decoder) error {
		for {
			var line auditLine
			err := answer.Decode(&line)
			switch {
			case err != nil:
				return err
			case line.End != nil:
				page.AuditEnd = *line.End
				return nil
			case line.Record != nil:
				page.Records = append(page.Records, *line.Record)
			}
		}
	})
	return page, err
}

var errSilent = errors.New("no answer in time")

func (r *Replica) get(ctx context.Context, path string, query url.Values, read func(*json.Decoder) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watchdog := time.AfterFunc(r.timeout, func() { cancel(errSilent) })
	defer watchdog.Stop()

	request, err := http.NewRequestWithContext(ctx, http.MethodGet, r.base+path+"?"+query.Encode(), nil)
	if err != nil {
		return err
	}
	response, err := r.client.Do(request)
	if err != nil {
		return r.explain(errors.Unwrap(err)) // The wrapper only repeats the address, with the whole query.
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s answered %q: check that this is the admin address, "+
			"and that the guard is as new as this program", r.Name, response.Status)
	}
	body := progress{response.Body, func() { watchdog.Reset(r.timeout) }}
	if err := read(json.NewDecoder(body)); err != nil {
		return fmt.Errorf("the answer of %s broke off or is not a guard's (%w): try again", r.Name, err)
	}
	_, _ = io.Copy(io.Discard, body) // Reaching the end keeps the connection for the next request.
	return nil
}

// progress reports each read.
type progress struct {
	io.Reader
	made func()
}

func (p progress) Read(into []byte) (int, error) {
	p.made()
	return p.Reader.Read(into)
}
