package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

const fetchWait = 100 * time.Millisecond

var codecs = map[string]kgo.CompressionCodec{
	"none":   kgo.NoCompression(),
	"gzip":   kgo.GzipCompression(),
	"snappy": kgo.SnappyCompression(),
	"lz4":    kgo.Lz4Compression(),
	"zstd":   kgo.ZstdCompression(),
}

var acks = map[int]kgo.Acks{0: kgo.NoAck(), 1: kgo.LeaderAck(), -1: kgo.AllISRAcks()}

type verbs struct {
	access access
}

type reading struct {
	Records []record `json:"records"`
	Topics  []string `json:"topics"`
}

func (v verbs) produce(ctx context.Context, req request) error {
	options := []kgo.Opt{
		kgo.AllowAutoTopicCreation(),
		kgo.ProducerBatchCompression(codecs[req.Codec]),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.RequiredAcks(acks[req.Acks]),
	}
	if !req.Idempotent {
		options = append(options, kgo.DisableIdempotentWrite())
	}
	client, err := v.client(options...)
	if err != nil {
		return err
	}
	defer client.Close()

	return write(ctx, client, req)
}

func (v verbs) transact(ctx context.Context, req request) error {
	client, err := v.client(kgo.TransactionalID(req.Transaction), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	if err != nil {
		return err
	}
	defer client.Close()

	if err := client.BeginTransaction(); err != nil {
		return err
	}
	if err := write(ctx, client, req); err != nil {
		return err
	}
	return client.EndTransaction(ctx, kgo.TryCommit)
}

func write(ctx context.Context, client *kgo.Client, req request) error {
	records := make([]*kgo.Record, len(req.Records))
	for i, r := range req.Records {
		records[i] = r.addressedTo(req.Topic)
	}
	return client.ProduceSync(ctx, records...).FirstErr()
}

func (v verbs) consume(ctx context.Context, req request) ([]record, error) {
	offsets := map[int32]kgo.Offset{}
	for partition := range req.Partitions {
		offsets[partition] = kgo.NewOffset().At(req.Offset)
	}
	client, err := v.client(
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{req.Topic: offsets}),
		kgo.ConsumeResetOffset(kgo.NoResetOffset()),
		kgo.FetchMaxWait(fetchWait),
	)
	if err != nil {
		return nil, err
	}
	defer client.Close()

	return read(ctx, client, req.Count)
}

func (v verbs) consumeInGroup(ctx context.Context, req request) (*reading, error) {
	client, err := v.client(
		kgo.ConsumerGroup(req.Group),
		kgo.ConsumeTopics(req.Topic),
		kgo.DisableAutoCommit(),
		kgo.FetchMaxWait(fetchWait),
	)
	if err != nil {
		return nil, err
	}
	defer client.Close()

	records, err := read(ctx, client, req.Count)
	if err != nil {
		return nil, err
	}
	topics := slices.Collect(maps.Keys(client.UncommittedOffsets()))
	return &reading{records, topics}, client.CommitUncommittedOffsets(ctx)
}

func read(ctx context.Context, client *kgo.Client, count int) ([]record, error) {
	var records []record
	for len(records) < count {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return nil, fmt.Errorf("after %d records: %w", len(records), err)
		}
		fetches.EachRecord(func(r *kgo.Record) { records = append(records, recordFrom(r)) })
	}
	return records, nil
}

func (v verbs) offsetForTime(ctx context.Context, req request) (*int64, error) {
	admin, err := v.admin()
	if err != nil {
		return nil, err
	}
	defer admin.Close()

	listed, err := admin.ListOffsetsAfterMilli(ctx, req.Timestamp, req.Topic)
	if err := errors.Join(err, listed.Error()); err != nil {
		return nil, err
	}
	found, ok := listed.Lookup(req.Topic, req.Partition)
	if !ok {
		return nil, fmt.Errorf("partition %d was not listed", req.Partition)
	}
	// Where no record matches, kadm substitutes the log end, which has no timestamp.
	if found.Timestamp == -1 {
		return nil, nil
	}
	return &found.Offset, nil
}

func (v verbs) createTopic(ctx context.Context, req request) error {
	admin, err := v.admin()
	if err != nil {
		return err
	}
	defer admin.Close()

	const defaultReplicas = -1
	_, err = admin.CreateTopic(ctx, req.Partitions, defaultReplicas, nil, req.Topic)
	return err
}

func (v verbs) deleteTopic(ctx context.Context, req request) error {
	admin, err := v.admin()
	if err != nil {
		return err
	}
	defer admin.Close()

	_, err = admin.DeleteTopic(ctx, req.Topic)
	return err
}

func (v verbs) listTopics(ctx context.Context) ([]string, error) {
	topics, err := v.describe(ctx)
	return topics.Names(), err
}

func (v verbs) countPartitions(ctx context.Context, req request) (int, error) {
	topics, err := v.describe(ctx, req.Topic)
	return len(topics[req.Topic].Partitions), err
}

// describe returns the named topics, or all of them if none is named.
func (v verbs) describe(ctx context.Context, topics ...string) (kadm.TopicDetails, error) {
	admin, err := v.admin()
	if err != nil {
		return nil, err
	}
	defer admin.Close()

	return admin.ListTopics(ctx, topics...)
}

func (v verbs) client(options ...kgo.Opt) (*kgo.Client, error) {
	logger := kgo.BasicLogger(os.Stderr, kgo.LogLevelWarn, nil)
	entry, err := v.access.options()
	if err != nil {
		return nil, err
	}
	return kgo.NewClient(slices.Concat(options, entry, []kgo.Opt{kgo.WithLogger(logger)})...)
}

func (v verbs) admin() (*kadm.Client, error) {
	client, err := v.client()
	if err != nil {
		return nil, err
	}
	return kadm.NewClient(client), nil
}
