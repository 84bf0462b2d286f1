package main

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	rocketmq "github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/admin"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/apache/rocketmq-client-go/v2/producer"
)

type sender struct {
	client
	name          string
	access        access
	inTurn        producer.QueueSelector
	answersChecks atomic.Bool
}

type sent struct {
	result *primitive.SendResult
	err    error
}

func newSender(req request) (client, error) {
	s := &sender{name: req.Client, access: req.Access, inTurn: producer.NewRoundRobinQueueSelector()}
	options := []producer.Option{
		producer.WithInstanceName(req.Client),
		producer.WithGroupName(req.Group),
		producer.WithNsResolver(req.Access.resolver()),
		producer.WithCredentials(req.Access.credentials()),
		producer.WithTls(req.Access.TLS),
		producer.WithSendMsgTimeout(timeout),
		producer.WithQueueSelector(s),
	}
	var err error
	if req.Transactional {
		s.client, err = rocketmq.NewTransactionProducer(s, options...)
	} else {
		s.client, err = rocketmq.NewProducer(options...)
	}
	return s, err
}

// Select takes the id of a message's queue for an index among all queues.
func (s *sender) Select(m *primitive.Message, queues []*primitive.MessageQueue, failed string) *primitive.MessageQueue {
	if m.Queue == nil {
		return s.inTurn.Select(m, queues, failed)
	}
	return queues[m.Queue.QueueId]
}

// All admins of a process share one client, and so its name servers.
var administering sync.Mutex

func (s *sender) createTopic(req request) error {
	administering.Lock()
	defer administering.Unlock()
	tool, err := admin.NewAdmin(admin.WithResolver(s.access.resolver()))
	if err != nil {
		return err
	}
	defer tool.Close()
	return tool.CreateTopic(context.Background(),
		admin.WithTopicCreate(req.Topic),
		admin.WithBrokerAddrCreate(s.access.NameServers[0]),
		admin.WithReadQueueNums(req.Queues),
		admin.WithWriteQueueNums(req.Queues))
}

func (s *sender) send(req request) ([]map[string]any, error) {
	var messages []*primitive.Message
	for _, each := range req.Messages {
		messages = append(messages, each.addressedTo(req.Topic))
	}
	pending, err := s.begin(req.Mode, messages)
	if err != nil {
		return nil, err
	}
	receipts := []map[string]any{}
	for _, each := range pending {
		done := <-each
		if done.err != nil {
			return nil, done.err
		}
		if done.result.Status != primitive.SendOK {
			return nil, fmt.Errorf("the status is %d", done.result.Status)
		}
		receipts = append(receipts, map[string]any{
			"id":     done.result.MsgID,
			"queue":  queueName(done.result.MessageQueue),
			"offset": done.result.QueueOffset,
		})
	}
	return receipts, nil
}

func (s *sender) begin(mode string, messages []*primitive.Message) ([]chan sent, error) {
	ctx := context.Background()
	var pending []chan sent
	expect := func() func(context.Context, *primitive.SendResult, error) {
		done := make(chan sent, 1)
		pending = append(pending, done)
		return func(_ context.Context, result *primitive.SendResult, err error) { done <- sent{result, err} }
	}
	if mode == "batch" {
		result, err := s.client.(rocketmq.Producer).SendSync(ctx, messages...)
		expect()(ctx, result, err)
		return pending, nil
	}
	for _, each := range messages {
		var err error
		switch mode {
		case "sync":
			var result *primitive.SendResult
			result, err = s.sendSync(ctx, each)
			expect()(ctx, result, err)
		case "async":
			err = s.client.(rocketmq.Producer).SendAsync(ctx, expect(), each)
		case "one-way":
			err = s.client.(rocketmq.Producer).SendOneWay(ctx, each)
		default:
			err = fmt.Errorf("unknown mode %q", mode)
		}
		if err != nil {
			return nil, err
		}
	}
	return pending, nil
}

func (s *sender) sendSync(ctx context.Context, m *primitive.Message) (*primitive.SendResult, error) {
	transactional, ok := s.client.(rocketmq.TransactionProducer)
	if !ok {
		return s.client.(rocketmq.Producer).SendSync(ctx, m)
	}
	result, err := transactional.SendMessageInTransaction(ctx, m)
	if err != nil {
		return nil, err
	}
	return result.SendResult, nil
}

func (s *sender) ExecuteLocalTransaction(m *primitive.Message) primitive.LocalTransactionState {
	if m.GetProperty("silent") != "" {
		return primitive.UnkonwnState
	}
	return outcome(m)
}

func (s *sender) CheckLocalTransaction(m *primitive.MessageExt) primitive.LocalTransactionState {
	if !s.answersChecks.Load() {
		report(s.name, "ignored", delivery(m, m.Queue))
		return primitive.UnkonwnState
	}
	report(s.name, "answered", delivery(m, m.Queue))
	return outcome(&m.Message)
}

func outcome(m *primitive.Message) primitive.LocalTransactionState {
	if m.GetProperty("outcome") == "commit" {
		return primitive.CommitMessageState
	}
	return primitive.RollbackMessageState
}
