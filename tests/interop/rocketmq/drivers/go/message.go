package main

import (
	"fmt"
	"time"

	"github.com/apache/rocketmq-client-go/v2/primitive"
)

// message is one to send.
type message struct {
	Body       []byte
	Keys       string
	Tag        string
	Flag       int32
	Properties map[string]string
	Queue      *int
	DelayLevel int   `json:"delay_level"`
	DelayMs    int64 `json:"delay_ms"`
	DeliverAt  int64 `json:"deliver_at"`
}

func (m message) addressedTo(topic string) *primitive.Message {
	built := primitive.NewMessage(topic, m.Body).WithTag(m.Tag).WithKeys([]string{m.Keys})
	built.Flag = m.Flag
	for name, value := range m.Properties {
		built.WithProperty(name, value)
	}
	if m.Queue != nil {
		built.Queue = &primitive.MessageQueue{QueueId: *m.Queue}
	}
	if m.DelayLevel != 0 {
		built.WithDelayTimeLevel(m.DelayLevel)
	}
	if m.DelayMs != 0 {
		built.WithDelayTimestamp(time.Now().Add(time.Duration(m.DelayMs) * time.Millisecond))
	}
	if m.DeliverAt != 0 {
		built.WithDelayTimestamp(time.UnixMilli(m.DeliverAt))
	}
	return built
}

// delivery describes a message as the application gets it.
func delivery(m *primitive.MessageExt, queue *primitive.MessageQueue) map[string]any {
	return map[string]any{
		"id":          m.MsgId,
		"topic":       m.Topic,
		"queue":       queueName(queue),
		"offset":      m.QueueOffset,
		"body":        m.Body,
		"flag":        m.Flag,
		"properties":  m.GetProperties(),
		"retries":     m.ReconsumeTimes,
		"born_at":     m.BornTimestamp,
		"stored_at":   m.StoreTimestamp,
		"received_at": time.Now().UnixMilli(),
	}
}

func queueName(queue *primitive.MessageQueue) string {
	return fmt.Sprintf("%s/%d", queue.BrokerName, queue.QueueId)
}
