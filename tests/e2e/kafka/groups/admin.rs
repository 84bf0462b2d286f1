//! ListGroups, DescribeGroups and DeleteGroups.

use corewood_wire::kafka::describe_groups::{
    DescribeGroupsRequest, DescribedGroup, DescribedGroupMember,
};
use corewood_wire::kafka::list_groups::ListGroupsRequest;
use corewood_wire::kafka::{ApiKey, ErrorCode, Str};

use super::Stage;
use crate::harness::{only, unique_name};

#[tokio::test]
async fn groups_are_listed_by_state_and_type() {
    let stage = Stage::new().await;
    let member = stage.lone_member().await;
    let mut simple = stage.client_of(&unique_name()).await;
    simple.commit(&stage.topic, 0, 1).await;
    let ours = [member.group.clone(), simple.group.clone()];
    let (stable, empty) = ("Stable/classic/consumer", "Empty/classic/");
    let cases: [(&[&str], &[&str], &[&str]); 6] = [
        (&[], &[], &[empty, stable]),
        (&["stable"], &[], &[stable]),
        (&["Empty", "Dead"], &["Classic"], &[empty]),
        (&["nonsense"], &[], &[]),
        (&[], &["consumer"], &[]),
        (&[], &["share", "classic"], &[empty, stable]),
    ];
    for (states, types, expected) in cases {
        let request = ListGroupsRequest {
            states_filter: states.iter().copied().map(Str::copied).collect(),
            types_filter: types.iter().copied().map(Str::copied).collect(),
        };
        let answer = simple.session.call(&request).await;
        assert_eq!(answer.error_code, ErrorCode::NONE);
        let listed = answer
            .groups
            .iter()
            .filter(|it| ours.contains(&it.group_id));
        let mut listed: Vec<_> = listed
            .map(|it| format!("{}/{}/{}", it.group_state, it.group_type, it.protocol_type))
            .collect();
        listed.sort();
        assert_eq!(listed, expected, "{request:?}");
    }
}

#[tokio::test]
async fn a_description_has_each_member_and_its_share() {
    let stage = Stage::new().await;
    let mut member = stage.lone_member().await;
    let mut expected = DescribedGroup {
        group_id: member.group.clone(),
        group_state: "Stable".into(),
        protocol_type: "consumer".into(),
        protocol_data: "range".into(),
        members: vec![DescribedGroupMember {
            member_id: member.id.clone(),
            group_instance_id: None,
            client_id: "corewood-tools".into(),
            client_host: "/127.0.0.1".into(),
            member_metadata: member.metadata.clone(),
            member_assignment: "all".into(),
        }],
        authorized_operations: 3400,
        ..Default::default()
    };
    assert_eq!(member.describe().await, expected);

    member.leave().await;
    expected.group_state = "Empty".into();
    expected.protocol_data = "".into();
    expected.members.clear();
    assert_eq!(member.describe().await, expected);
}

#[tokio::test]
async fn a_group_that_does_not_exist_is_described_as_dead() {
    let stage = Stage::new().await;
    let mut client = stage.client().await;
    let request = DescribeGroupsRequest {
        groups: vec![client.group.clone()],
        include_authorized_operations: false,
    };
    for version in ApiKey::DescribeGroups.versions() {
        let group = only(client.session.call_version(version, &request).await.groups);
        let expected = match version {
            ..6 => ErrorCode::NONE,
            _ => ErrorCode::GROUP_ID_NOT_FOUND,
        };
        assert_eq!((group.error_code, &*group.group_state), (expected, "Dead"));
        let message = group.error_message.unwrap_or_default();
        assert!(
            !message.contains(&*client.group),
            "{message} repeats the id"
        );
    }
}

#[tokio::test]
async fn only_an_empty_group_can_be_deleted() {
    let stage = Stage::new().await;
    let mut operator = stage.client().await;
    assert_eq!(operator.delete_group().await, ErrorCode::GROUP_ID_NOT_FOUND);
    let mut member = stage.lone_member().await;
    member.commit(&stage.topic, 0, 1).await;
    assert_eq!(operator.delete_group().await, ErrorCode::NON_EMPTY_GROUP);
    member.leave().await;
    assert_eq!(operator.delete_group().await, ErrorCode::NONE);
    assert_eq!(operator.offsets().await, []);
    assert_eq!(operator.delete_group().await, ErrorCode::GROUP_ID_NOT_FOUND);
}
