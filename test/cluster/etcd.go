package cluster

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"

	"github.com/bundleguard/bundleguard/test/tools"
)

// EtcdCounters are etcd's own account of what was written to it, by all of the cluster's users together. An idle API
// server adds about 500 bytes every ten seconds, for its lease.
type EtcdCounters struct {
	// PutBytes is the size of all keys and values ever put.
	PutBytes int64
	Puts     int64
	Revision int64
}

// Since returns what was written after an earlier reading.
func (e EtcdCounters) Since(earlier EtcdCounters) EtcdCounters {
	return EtcdCounters{
		PutBytes: e.PutBytes - earlier.PutBytes,
		Puts:     e.Puts - earlier.Puts,
		Revision: e.Revision - earlier.Revision,
	}
}

// EtcdURL is where etcd serves its clients and its metrics, over plain HTTP.
func (c *Cluster) EtcdURL() string { return "http://" + c.etcdAddr }

// Etcd reads etcd's counters.
func (c *Cluster) Etcd(ctx context.Context) (EtcdCounters, error) {
	metrics, err := Scrape(ctx, c.EtcdURL()+"/metrics")
	if err != nil {
		return EtcdCounters{}, err
	}
	var counters EtcdCounters
	for name, field := range map[string]*int64{
		"etcd_debugging_mvcc_total_put_size_in_bytes": &counters.PutBytes,
		"etcd_mvcc_put_total":                         &counters.Puts,
		"etcd_debugging_mvcc_current_revision":        &counters.Revision,
	} {
		if metrics[name] == nil {
			return EtcdCounters{}, fmt.Errorf("etcd has no metric %s", name)
		}
		*field = int64(metrics.Sum(name))
	}
	return counters, nil
}

func (c *Cluster) startEtcd(ctx context.Context) error {
	path, err := tools.Path(ctx, "etcd")
	if err != nil {
		return err
	}
	peer, err := FreeAddr()
	if err != nil {
		return err
	}
	flags := append([]string{
		"--data-dir=" + filepath.Join(c.Dir, "etcd"),
		"--listen-client-urls=" + c.EtcdURL(),
		"--advertise-client-urls=" + c.EtcdURL(),
		"--listen-peer-urls=http://" + peer,
		"--initial-advertise-peer-urls=http://" + peer,
		"--initial-cluster=default=http://" + peer,
		"--quota-backend-bytes=8589934592", // storms without a guard would soon reach the default of 2 GiB
		"--unsafe-no-fsync",
		"--log-level=warn",
	}, c.options.EtcdFlags...)
	p, err := c.StartProcess(exec.Command(path, flags...), filepath.Join(c.Dir, "etcd.log"))
	if err != nil {
		return err
	}
	return p.WaitUntil(ctx, func(ctx context.Context) error {
		_, err := get(ctx, c.EtcdURL()+"/health")
		return err
	})
}
