package main

import (
	"context"
	"strconv"
	"time"

	rocketmq "github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
)

var places = map[string]consumer.ConsumeFromWhere{
	"first": consumer.ConsumeFromFirstOffset,
	"last":  consumer.ConsumeFromLastOffset,
	"time":  consumer.ConsumeFromTimestamp,
}

type receiver struct{ request }

func newReceiver(req request) (client, error) {
	r := receiver{req}
	model := consumer.Clustering
	if req.Broadcast {
		model = consumer.BroadCasting
	}
	options := []consumer.Option{
		consumer.WithInstance(req.Client),
		consumer.WithGroupName(req.Group),
		consumer.WithNsResolver(req.Access.resolver()),
		consumer.WithCredentials(req.Access.credentials()),
		consumer.WithTls(req.Access.TLS),
		consumer.WithConsumerModel(model),
		consumer.WithConsumeFromWhere(places[req.Start]),
		consumer.WithConsumeTimestamp(req.StartTime),
		consumer.WithConsumerOrder(req.Style == "orderly"),
		consumer.WithMaxReconsumeTimes(req.RetriesMax),
		consumer.WithRebalanceLockInterval(time.Second),
		consumer.WithStrategy(r.allocate),
	}
	selector := consumer.MessageSelector{Type: consumer.TAG, Expression: req.Tags}
	if req.SQL != "" {
		selector = consumer.MessageSelector{Type: consumer.SQL92, Expression: req.SQL}
	}

	if req.Style == "pull" {
		pulling, err := rocketmq.NewPullConsumer(options...)
		if err != nil {
			return nil, err
		}
		return &poller{PullConsumer: pulling, receiver: r}, pulling.Subscribe(req.Topic, selector)
	}
	listening, err := rocketmq.NewPushConsumer(options...)
	if err != nil {
		return nil, err
	}
	return listening, listening.Subscribe(req.Topic, selector, r.listen)
}

func (r receiver) allocate(group, self string, queues []*primitive.MessageQueue, members []string) []*primitive.MessageQueue {
	share := queues
	if !r.Greedy {
		share = consumer.AllocateByAveragely(group, self, queues, members)
	}
	if len(queues) > 0 && queues[0].Topic == r.Topic {
		names := []string{}
		for _, queue := range share {
			names = append(names, queueName(queue))
		}
		report(r.Client, "allotted", names)
	}
	return share
}

func (r receiver) listen(ctx context.Context, one ...*primitive.MessageExt) (consumer.ConsumeResult, error) {
	failure := consumer.ConsumeRetryLater
	if orderly, ok := primitive.GetOrderlyCtx(ctx); ok {
		orderly.SuspendCurrentQueueTimeMillis = 100
		failure = consumer.SuspendCurrentQueueAMoment
	} else if concurrent, ok := primitive.GetConcurrentlyCtx(ctx); ok {
		concurrent.DelayLevelWhenNextConsume = r.RetryLevel
	}

	m := one[0]
	source, _ := primitive.GetConsumerCtx(ctx)
	report(r.Client, "received", delivery(m, source.MQ))
	if failures, err := strconv.Atoi(m.GetProperty("failures")); err == nil && int(m.ReconsumeTimes) < failures {
		return failure, nil
	}
	return consumer.ConsumeSuccess, nil
}

// poller is a pull consumer with the loop that an application gives it.
type poller struct {
	rocketmq.PullConsumer
	receiver receiver
	stop     context.CancelFunc
}

func (p *poller) Start() error {
	if err := p.PullConsumer.Start(); err != nil {
		return err
	}
	ctx, stop := context.WithCancel(context.Background())
	p.stop = stop
	go func() {
		for ctx.Err() == nil {
			// Its only error says that nothing has come.
			if polled, err := p.Poll(ctx, time.Second); err == nil {
				for _, m := range polled.GetMsgList() {
					report(p.receiver.Client, "received", delivery(m, polled.GetMQ()))
				}
				p.ACK(ctx, polled, consumer.ConsumeSuccess)
			}
		}
	}()
	return nil
}

func (p *poller) Shutdown() error {
	p.stop()
	return p.PullConsumer.Shutdown()
}
